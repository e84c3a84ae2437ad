"""Scheduling: capture comes first."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_BELOW_NORMAL_CLASS, _NORMAL_CLASS, _ABOVE_NORMAL_CLASS = 0x4000, 0x20, 0x8000  # Windows', for a process.
_BELOW_NORMAL_THREAD = -1
_THIS_PROCESS, _THIS_THREAD = ctypes.c_void_p(-1), ctypes.c_void_p(-2)
_POWER_THROTTLING, _SPEED_AND_TIMER = 4, 0x1 | 0x4


def lower_priority() -> None:
    """Lowers the calling thread's. On Linux, the threads that it starts inherit that.

    On macOS it does nothing: a lower class would confine the preview to the efficiency cores.
    """
    if sys.platform == "linux":
        os.nice(5)
    elif sys.platform == "win32":
        ctypes.windll.kernel32.SetThreadPriority(_THIS_THREAD, _BELOW_NORMAL_THREAD)


def lower_process_priority() -> None:
    """Call it before any other thread starts work."""
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(_THIS_PROCESS, _BELOW_NORMAL_CLASS)
    else:
        os.nice(15)  # Below the preview's.


@contextmanager
def capture_priority() -> Iterator[None]:
    """For the process that moves the iris. Only Windows needs it, and only there does it need no privilege.

    Its timed waits end on a tick of 15.6 ms unless a process asks for a finer one. While it has no visible window,
    Windows 11 ignores that request and slows the process, unless it opts out.
    """
    if sys.platform != "win32":
        yield
        return
    kernel, timer = ctypes.windll.kernel32, ctypes.windll.winmm
    state = (ctypes.c_ulong * 3)(1, _SPEED_AND_TIMER, 0)  # Its version, what is decided here, and what is throttled.
    kernel.SetProcessInformation(_THIS_PROCESS, _POWER_THROTTLING, state, ctypes.sizeof(state))
    if (before := kernel.GetPriorityClass(_THIS_PROCESS)) == _NORMAL_CLASS:
        kernel.SetPriorityClass(_THIS_PROCESS, _ABOVE_NORMAL_CLASS)
    timer.timeBeginPeriod(1)
    try:
        yield
    finally:
        timer.timeEndPeriod(1)
        kernel.SetPriorityClass(_THIS_PROCESS, before)
