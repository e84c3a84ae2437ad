"""Messages and progress go to standard error, so that standard output holds only the result."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from capture_app.common.priority import lower_process_priority
from capture_app.common.progress import PLAIN_PROGRESS

EXIT_RESHOOT = 3  # 1 is any failure, and 2 a wrong command line.


def _plain_progress(cancelled: Path) -> Callable[[float], None]:
    told = -1

    def tell(share: float) -> None:
        nonlocal told
        if cancelled.exists():
            raise KeyboardInterrupt
        if told < int(100 * share):
            say(f"{(told := int(100 * share))}%")

    return tell


def say(message: str) -> None:
    typer.echo(message, err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done."""
    if cancelled := os.environ.get(PLAIN_PROGRESS):
        lower_process_priority()
        yield _plain_progress(Path(cancelled))
        return
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)
