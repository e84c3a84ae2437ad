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


class TakePool:
    def __init__(self, executor: Executor, threads: int | None) -> None:
        """`threads` is each task's, and None on a cluster."""
        self._executor, self._threads = executor, threads

    def run(
        self,
        tasks: Mapping[Path, TakeTask[Result]],
        progress: Progress,
        on_done: Callable[[Path, Future[Result]], None],
    ) -> None:
        """Whatever ends this early stops the tasks too."""
        shares, stopping = dict.fromkeys(tasks, 0.0), threading.Event()

        def advance(folder: Path, share: float) -> None:
            if stopping.is_set():
                raise KeyboardInterrupt
            shares[folder] = share
            progress(sum(shares.values()) / len(shares))

        threads, submit = self._threads, self._executor.submit
        futures = {
            submit(task, threads or 0, partial(advance, folder) if threads else _ignore): folder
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
            if threads:  # So that none still writes when the caller gives up its lock.
                self._executor.shutdown()


@contextmanager
def take_pool(takes: int, workers: int | None, scheduler: str | None) -> Iterator[TakePool]:
    """For one `run`."""
    cores = os.cpu_count() or 1
    workers = max(min(workers or min(cores, 4), takes), 1)
    with _cluster(scheduler) if scheduler else ThreadPoolExecutor(workers) as executor:
        yield TakePool(executor, None if scheduler else max(cores // workers, 1))
