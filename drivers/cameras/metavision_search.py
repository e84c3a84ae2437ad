"""Finds a Python under which Metavision's bindings work. They are seldom built for the one that runs this."""

import logging
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

from drivers.cameras import metavision_probe
from drivers.cameras.metavision_probe import FAILS, FOUND, WORKS

PYTHON_VARIABLE = "AE2VID_METAVISION_PYTHON"

_TIMEOUT = 30.0
_log = logging.getLogger(__name__)


class MetavisionSearch(NamedTuple):
    python: str | None
    passed_over: list[str]  # A sentence for each reason that bindings cannot be used.


def find_metavision() -> MetavisionSearch:
    configured = os.environ.get(PYTHON_VARIABLE)
    passed_over: dict[str, str] = {}  # By cause: several Pythons often see the same bindings.
    for python in [configured] if configured else _pythons():
        found, failure = _probe(python)
        if not failure:
            return MetavisionSearch(python, list(passed_over.values()))
        if found or configured:
            _log.warning("%s", sentence := f"Metavision cannot be used under {python}: {failure.rstrip('.')}.")
            passed_over.setdefault(failure, sentence)
    return MetavisionSearch(None, list(passed_over.values()))


def _pythons() -> list[str]:
    system = [] if sys.platform == "win32" else ["/usr/bin/python3"]
    names = [*system, "python3", "python", *(f"python3.{minor}" for minor in range(14, 7, -1))]
    outside_venv = getattr(sys, "_base_executable", None)
    return list(dict.fromkeys(filter(None, [sys.executable, outside_venv, *_registered(), *map(shutil.which, names)])))


def _registered() -> list[str]:
    """Windows' Pythons are seldom on the path, but its `py` launcher lists them."""
    if not (launcher := shutil.which("py")):
        return []
    try:
        listing = _output([launcher, "-0p"])[1]
    except (OSError, subprocess.TimeoutExpired):
        return []
    return re.findall(r"[A-Za-z]:\\.*\.exe", listing)


def _probe(python: str) -> tuple[bool, str]:
    """Returns whether it has bindings, and why they cannot be used."""
    try:
        status, text = _output([python, metavision_probe.__file__])
    except OSError as error:
        return False, f"it cannot be run ({error.strerror})"
    except subprocess.TimeoutExpired as error:
        return FOUND.encode() in (error.stdout or b""), f"importing the bindings took over {_TIMEOUT:.0f} s"
    lines = text.splitlines()
    if WORKS in lines:
        return True, ""
    if FOUND not in lines:
        return False, "it has no metavision_hal"
    failures = [line.removeprefix(FAILS) for line in lines if line.startswith(FAILS)]
    return True, failures[0][:300] if failures else f"importing the bindings crashed it, with status {status}"


def _output(command: list[str]) -> tuple[int, str]:
    environment = os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT, env=environment)
    return result.returncode, result.stdout.decode(errors="replace")
