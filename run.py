"""Installs the app into .venv when that is needed, and runs it. It needs only Python.

python run.py [COMMAND ...]     the window, or any command of the app
python run.py test [OPTIONS]    lint, then pytest on three workers (-n 0 for none); installs PyTorch
python run.py lint              only ruff, mypy and import-linter
python run.py pytest [OPTIONS]  only pytest
python run.py install [dev]     only installs, even if nothing has changed
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit("AE2VID Capture needs Python 3.11 or later, and this is " + sys.version.split()[0] + ".")

import hashlib
import os
import signal
import subprocess
from pathlib import Path

from capture_app.common.nvidia import find_gpu

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("AE2VID_VENV") or ROOT / ".venv").absolute()
PROGRAMS = VENV / ("Scripts" if sys.platform == "win32" else "bin")
PYTHON = PROGRAMS / ("python.exe" if sys.platform == "win32" else "python")
LINTERS = (("ruff", "check", "."), ("ruff", "format", "--check", "."), ("mypy",), ("lint-imports",))
PARALLEL = ("-n", "3", "--dist", "loadfile", "--no-loadscope-reorder")  # For two cores: many tests wait for a rig.


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def succeeds(*command: str | Path) -> bool:
    """Standard output is kept for the app's result."""
    return subprocess.run(command, cwd=ROOT, stdout=sys.stderr).returncode == 0


def install(dev: bool, again: bool = False) -> None:
    """Only this uses the network, and only after the requirements or the GPU have changed."""
    gpu = find_gpu()
    libraries = [gpu.requirement] if gpu and not gpu.fault else []
    inputs = [(ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml")]
    stamp = VENV / (".installed-dev" if dev else ".installed")
    wanted = [hashlib.sha256(b"".join([*inputs, bytes(ROOT)])).hexdigest(), *libraries]
    # A GPU that is switched off today needs no install, which could not be done in the field.
    if not again and PYTHON.exists() and stamp.exists() and set(wanted) <= set(stamp.read_text("ascii").split()):
        return
    if not any(PROGRAMS.glob("pip*")) or not PYTHON.exists():
        say(f"Creating {VENV}.")
        if not succeeds(sys.executable, "-m", "venv", VENV):
            sys.exit("Python could not make a virtual environment. On Debian or Ubuntu: sudo apt install python3-venv")
    pip = (PYTHON, "-m", "pip", "install", "--editable", ".[cluster,dev,models]" if dev else ".")
    say(f"Installing the app{f', with the CUDA libraries for the {gpu.name}' if gpu and libraries else ''}.")
    if not succeeds(*pip, *libraries):
        if not (libraries and succeeds(*pip)):
            sys.exit("The installation failed: see pip's message above. Run this again to carry on.")
        say("The CUDA libraries could not be installed, so the CPU is used. To try again: python run.py install")
    packages = "Lib/site-packages" if sys.platform == "win32" else "lib/python*/site-packages"
    if len({path.name.split("-")[0] for path in VENV.glob(f"{packages}/onnxruntime*.dist-info")}) > 1:
        say("The CPU and GPU builds of ONNX Runtime overwrite each other. Replacing them.")
        if succeeds(PYTHON, "-m", "pip", "uninstall", "--yes", "onnxruntime", "onnxruntime-gpu"):
            install(dev, again=True)
    for path in {stamp, VENV / ".installed"}:
        path.write_text("\n".join(wanted), "ascii")


def become(*command: str | Path) -> None:
    if sys.platform != "win32":
        os.execv(command[0], command)
    for number in (signal.SIGINT, signal.SIGBREAK):  # The app gets them too, and may have a take to finish.
        signal.signal(number, signal.SIG_IGN)
    sys.exit(subprocess.run(command).returncode)


def main(task: str = "", *options: str) -> None:
    dev = task in ("test", "lint", "pytest") or (task, *options) == ("install", "dev")
    install(dev, again=task == "install")
    if task in ("test", "lint"):
        for program, *arguments in LINTERS:
            if not succeeds(PROGRAMS / program, *arguments):
                sys.exit(1)
    if task in ("test", "pytest"):
        os.chdir(ROOT)
        become(PYTHON, "-m", "pytest", *PARALLEL, *options)
    elif task not in ("lint", "install"):
        become(PYTHON, ROOT / "app.py", *([task, *options] if task else []))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
