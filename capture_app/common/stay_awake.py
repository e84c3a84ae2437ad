"""Keeps the computer from going to sleep when nobody touches it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from drivers.worker import Worker

_log = logging.getLogger(__name__)


@contextmanager
def stay_awake() -> Iterator[None]:
    """Asks on a thread of its own, so that a slow desktop holds nothing up. A closed lid still wins."""

    def hold() -> None:
        from wakepy import keep

        with keep.running(on_fail="pass") as mode:
            _log.info("Sleep is %s", f"held off by {mode.active_method}" if mode.active else "not held off")
            released.wait()

    released = threading.Event()
    Worker("stay awake", hold, lambda _: None, daemon=True)
    try:
        yield
    finally:
        released.set()
