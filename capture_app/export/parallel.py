"""Shares takes out among threads, or among a Dask cluster's workers."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from capture_app.common.progress import Progress
from drivers.errors import UserError

Result = TypeVar("Result")
TakeTask = Callable[[int, Progress], Result]  # It gets the number of threads that it may use, or 0 for all.


def _ignore(_: float) -> None:
    """A cluster's workers report no progress."""


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise UserError('--scheduler needs Dask. In a checkout, run: pip install ".[cluster]"') from None
    try:
        resolve_address(address)  # A client with a malformed one hangs as it is cleared away.
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}: {str(error).splitlines()[0]}") from None
    with client:
        yield client.get_executor(pure=False)


def run_takes(
    tasks: Mapping[Path, TakeTask[Result]],
    progress: Progress,
    on_done: Callable[[Path, Future[Result]], None],
    workers: int | None,
    scheduler: str | None,
) -> None:
    """Whatever ends this early stops the tasks too. On this computer, none is still writing when it returns."""
    shares, stopping, cores = dict.fromkeys(tasks, 0.0), threading.Event(), os.cpu_count() or 1
    workers = max(min(workers or min(cores, 4), len(tasks)), 1)
    threads = 0 if scheduler else max(cores // workers, 1)

    def advance(folder: Path, share: float) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        shares[folder] = share
        progress(sum(shares.values()) / len(shares))

    with _cluster(scheduler) if scheduler else ThreadPoolExecutor(workers) as executor:
        futures = {
            executor.submit(task, threads, _ignore if scheduler else partial(advance, folder)): folder
            for folder, task in tasks.items()
        }
        try:
            for future in as_completed(futures):
                if isinstance(error := future.exception(), KeyboardInterrupt):  # From `progress`.
                    raise error
                on_done(futures[future], future)
                advance(futures[future], 1)
        finally:
            stopping.set()
            for future in futures:
                future.cancel()
