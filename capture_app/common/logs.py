"""One rotating log for every process of the app."""

import atexit
import logging
import os
import sys
from contextlib import suppress
from functools import cache
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from queue import Queue

from concurrent_log_handler import ConcurrentRotatingFileHandler

from capture_app.common.paths import log_folder

VERBOSE = "AE2VID_VERBOSE"  # In the environment, so that it reaches the app's other processes.

_PACKAGES = ("capture_app", "drivers", "models")
_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(processName)s/%(process)d %(name)s: %(message)s")
_MAX_FILE_BYTES, _OLDER_FILES = 2 << 20, 4
_MAX_QUEUED = 10_000


class _LogFile(ConcurrentRotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full or read-only disk costs only the log."""


def log_path() -> Path:
    return log_folder() / "ae2vid-capture.log"


@cache
def start_logging() -> None:
    """A thread does the writing, so that neither the camera nor the lens waits for the disk or another process."""
    with suppress(OSError):
        log_folder().mkdir(parents=True, exist_ok=True)
    file = _LogFile(log_path(), "a", _MAX_FILE_BYTES, _OLDER_FILES, "utf-8", keep_file_open=False)
    screen = logging.StreamHandler(sys.stderr)
    screen.addFilter(lambda _: bool(os.environ.get(VERBOSE)))
    for handler in (file, screen):
        handler.setFormatter(_FORMAT)
    records: Queue[logging.LogRecord] = Queue()
    writer = QueueListener(records, file, screen)
    writer.start()
    atexit.register(writer.stop)
    queue = QueueHandler(records)
    queue.addFilter(lambda _: records.qsize() < _MAX_QUEUED)
    for logger in map(logging.getLogger, _PACKAGES):
        logger.setLevel(logging.INFO)
        logger.addHandler(queue)
        logger.propagate = False  # A script's own logging stays its own.


def recent_log(lines: int) -> str:
    paths = (log_path().with_name(f"{log_path().name}.1"), log_path())
    text = "".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())
    return "\n".join(text.splitlines()[-lines:])
