"""Renders a recording's cycles side by side, since one step shares out badly among cores."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from queue import Empty, Full, Queue

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import PipelineItem
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import frames_of
from drivers.prefetch import prefetch

Results = Queue[Frame | Keyframe | None]  # None ends them.
Watch = Callable[[Iterator[PipelineItem]], Iterator[PipelineItem]]

_WAITING_BYTES = 300 << 20  # Of a cycle's frames. Beyond that it waits for its turn.
_ITEMS_AHEAD, _POLL = 16, 0.1


def rendered(
    analysis: Analysis, times: Sequence[int], method: Method, live: bool, watch: Watch = iter
) -> Generator[Frame | Keyframe, None, None]:
    """The same as `frames_of` all its items, which pass through `watch`, each cycle's perhaps on its own thread."""
    shared, workers = method.shared(len(analysis.keyframe_times) - 1 if analysis.seeks_quickly else 1)
    if workers == 1:  # The networks stay on this thread. A step can take minutes, and only here can Ctrl-C break in.
        yield from frames_of(prefetch(watch(analysis.items(times)), _ITEMS_AHEAD), method, live)
        return
    abandoned, depth = threading.Event(), _WAITING_BYTES // analysis.source.size.pixels

    def heed() -> None:
        if abandoned.is_set():
            raise CancelledError

    def put(results: Results, result: Frame | Keyframe | None) -> None:
        while True:
            heed()
            with suppress(Full):
                return results.put(result, timeout=_POLL)

    def render(number: int, items: Iterable[PipelineItem], results: Results) -> None:
        try:
            with closing(frames_of(items, shared, live, heed)) as made:
                for result in islice(made, number > 0, None):  # The cycle before has given its keyframe.
                    put(results, result)
        finally:
            put(results, None)

    with ThreadPoolExecutor(workers, "cycle") as pool:
        try:
            coming: deque[tuple[Future[None], Results]] = deque()
            for number, items in enumerate(analysis.items_by_cycle(times)):
                results = Results(depth)
                coming.append((pool.submit(render, number, watch(items), results), results))
                if len(coming) == workers:
                    yield from _taken(*coming.popleft())
            while coming:
                yield from _taken(*coming.popleft())
        finally:
            abandoned.set()


def _taken(work: Future[None], results: Results) -> Iterator[Frame | Keyframe]:
    while True:
        with suppress(Empty):  # On Windows, Ctrl-C does not end a wait.
            if (result := results.get(timeout=_POLL)) is None:
                return work.result()
            yield result
