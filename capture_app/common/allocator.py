"""Settings of the C library's allocator."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_freed_memory() -> None:
    """By default glibc keeps what a thread frees for that thread, so each holds its own peak of large arrays."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """By itself glibc gives back only the heap's end, and a keyframe's work leaves large holes before that."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
