"""Lets one stage of the work run on another core."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetch_map(
    work: Callable[[Item], Result], items: Iterable[Item], depth: int = 3, threads: int = 1
) -> Generator[Result, None, None]:
    """Like `map`, while a thread works on the next `depth` items: in order, unless there are more `threads`."""
    with ThreadPoolExecutor(threads, "ahead") as thread:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(thread.submit(work, item))
            if len(coming) > depth:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def prefetch(items: Iterator[Item], depth: int = 3) -> Generator[Item, None, None]:
    """Yields the same items, while a thread makes the next `depth`. No item may be None."""
    with closing(prefetch_map(lambda _: next(items, None), repeat(None), depth)) as made:
        for item in made:
            if item is None:
                return
            yield item
