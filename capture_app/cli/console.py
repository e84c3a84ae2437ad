"""Messages and progress go to standard error, so that standard output holds only the result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from drivers.errors import UserError


def say(message: str) -> None:
    typer.echo(message, err=True)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def needs_torch(work: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UserError(f'{work} needs {error.name}. In a checkout, run: pip install ".[models]"') from None
