PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The tests run against this release. To train on another, install the `models` extra yourself.
TORCH ?= torch==2.13.0

.PHONY: run test lint benchmark

run: $(VENV)/.app
	$(BIN)/python app.py $(ARGS)

test: lint
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.app
	$(BIN)/python -m benchmarks.live $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -r requirements.txt
	touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.app
	$(BIN)/python -m pip install "$(TORCH)" -e ".[dev,models,neuromorphic]"
	touch $@
