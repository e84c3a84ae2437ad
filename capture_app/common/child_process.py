"""The app's other processes. Each has a pipe to the one that started it."""

import multiprocessing
import signal
import sys
from collections.abc import Callable
from multiprocessing.process import BaseProcess

from capture_app.common.logs import start_logging
from capture_app.common.terminal import terminate_on_console_close

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as Connection
else:
    from multiprocessing.connection import Connection

CONTEXT = multiprocessing.get_context("spawn")


def _main(serve: Callable[..., None], *arguments: object) -> None:
    """Ctrl-C and a hang-up reach the window too, and the window decides."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    terminate_on_console_close()  # On Windows nothing outlives its console, so there the take must end.
    start_logging()
    serve(*arguments)


def start_child(
    name: str, serve: Callable[..., None], *arguments: object, daemon: bool | None = None
) -> tuple[Connection, BaseProcess]:
    """`serve` gets the pipe's other end before its `arguments`."""
    pipe, other_end = CONTEXT.Pipe()
    process = CONTEXT.Process(target=_main, args=(serve, other_end, *arguments), name=name, daemon=daemon)
    with other_end:
        process.start()
    return pipe, process
