"""The recordings that are timed. They are filmed once and kept, so the simulator's cost is never counted."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from capture_app.common.paths import cache_folder
from drivers.formats.events import Size
from drivers.formats.evt3 import TIME_HIGH
from drivers.formats.files import EventFile
from drivers.formats.header import evt3_header
from drivers.sim.scene import Scene, Stage, Sway, open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw

SIZE, FPS = Size(1280, 720), 30
HIGH_US = 4096
HIGHS = 1280  # One cycle, so that a clip can be looped.
SECONDS = HIGHS * HIGH_US / 1e6
_BLOCK = 1 << 20

Row = tuple[str, str, str]  # What, the target, and what was measured.


def timed(work: Callable[[], object], runs: int = 1) -> float:
    """Returns the best run's seconds."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def scene_of(name: str) -> Scene:
    if name == "sparse":
        return open_scene("demo", SIZE, pace=0.05)
    if name == "objects":
        return open_scene("demo", SIZE)
    backdrop = open_scene("demo", Size(1600, 900)).render(0)
    return Stage(SIZE, backdrop, pan=Sway(centre=(160, 90), reach=(75, 20), period=(SECONDS, SECONDS)))


def cycle(name: str) -> Path:
    """`name` is objects, sparse or panning."""
    if not (path := cache_folder() / "benchmark" / f"{name}.raw").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_raw(
            path.with_suffix(".new"), SIZE, shoot(SIZE, scene_of(name), iris_curve([0.3]), SECONDS + 0.02)
        ).rename(path)
    return path


def looped(path: Path, order: Iterable[int] | None = None) -> Iterator[tuple[int, bytes]]:
    """Yields the file's parts of HIGH_US, over and over or in that order, with the clock running on: a time, and the
    bytes up to it."""
    words = np.fromfile(path, "<u2", offset=path.stat().st_size - EventFile(path).data_bytes)
    blocks = range(0, len(words), _BLOCK)  # At once, the comparison would need as much memory again.
    places = np.concatenate([at + np.flatnonzero(words[at : at + _BLOCK] >> 12 == TIME_HIGH) for at in blocks])
    starts = np.flatnonzero(np.diff(words[places], prepend=0))
    parts = [(words[places[a] : places[b]], places[a:b] - places[a]) for a, b in pairwise(starts[: HIGHS + 1])]
    for high, number in enumerate(count() if order is None else order):
        part, own = parts[number % HIGHS]
        part[own] = TIME_HIGH << 12 | high & 0xFFF
        yield (high + 1) * HIGH_US, part.tobytes()


def write_cycles(name: str, cycles: int, path: Path) -> float:
    """Ends just after the opening that closes the last one. Returns the seconds of video that it gives."""
    with path.open("wb") as file:
        file.write(evt3_header(SIZE))
        for t_us, data in looped(cycle(name)):
            if t_us > (cycles * SECONDS + 0.6) * 1e6:
                break
            file.write(data)
    return cycles * SECONDS + 0.15
