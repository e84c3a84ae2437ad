# Short forms of run.py, which does the work.
PYTHON ?= python3
VENV ?= .venv
export AE2VID_VENV := $(VENV)

.PHONY: run test lint benchmark

run:
	$(PYTHON) run.py $(ARGS)

test:
	$(PYTHON) run.py test $(ARGS)

lint:
	$(PYTHON) run.py lint

benchmark:
	$(PYTHON) run.py install dev
	$(VENV)/bin/python -m benchmarks.speed $(ARGS)
