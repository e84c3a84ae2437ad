"""Signals, and what makes Windows' console behave as a Unix terminal does."""

import _thread
import codecs
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from io import TextIOWrapper
from typing import Any

CTRL_BREAK, CTRL_CLOSE = 1, 2

_GRACE_S = 10.0  # Longer than the 5 s that Windows allows.


def handle_signals(handler: Callable[..., object], *names: str) -> dict[signal.Signals, Any]:
    """Returns the handlers that it replaced. A signal that is ignored, as under `nohup`, stays so."""
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    return {number: signal.signal(number, handler) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}


@contextmanager
def signals_handled(handler: Callable[..., object], *names: str) -> Iterator[None]:
    earlier = handle_signals(handler, *names)
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored)


def on_console_event(event: int) -> bool:
    """Runs on a thread that Windows starts. After a close, the process is killed as soon as this returns."""
    if event not in (CTRL_BREAK, CTRL_CLOSE):
        return False
    _thread.interrupt_main(signal.SIGTERM)
    if event == CTRL_CLOSE:
        time.sleep(_GRACE_S)
    return True


@cache
def terminate_on_console_close() -> object:
    """Turns closing the console, and Ctrl-Break, into SIGTERM. Left alone, they kill each of its processes at once."""
    if sys.platform != "win32":
        return None
    handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_ulong)(on_console_event)
    ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    return handler  # The cache keeps it alive.


def set_output_encoding() -> None:
    """A take's name may have letters that the terminal lacks, and a script needs its folder exactly."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper) and sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # A pipe would get the code page.
    if isinstance(sys.stdout, TextIOWrapper):
        as_files = codecs.lookup(sys.stdout.encoding).name == sys.getfilesystemencoding()
        sys.stdout.reconfigure(errors=sys.getfilesystemencodeerrors() if as_files else "replace")
