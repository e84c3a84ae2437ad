"""Threads whose failure reaches whoever waits on them."""

import logging
import threading
from collections.abc import Callable

_log = logging.getLogger(__name__)


class Worker(threading.Thread):
    """Starts at once. Whatever `work` raises is logged and given to `on_failure`, on the same thread."""

    def __init__(
        self, name: str, work: Callable[[], object], on_failure: Callable[[BaseException], object], daemon: bool = False
    ) -> None:
        super().__init__(name=name, daemon=daemon)
        self._work, self._on_failure = work, on_failure
        self.start()

    def run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            _log.exception("The %s thread failed", self.name)
            self._on_failure(error)
        finally:
            del self._work, self._on_failure  # They would keep the owner and its buffers alive.
