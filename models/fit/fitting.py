"""Fits the shared parameters on a sample of pixels, then solves and renders each tile by itself."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch

from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.gap import follow_flow
from drivers.prefetch import prefetch_map
from models.fit.solver import SensorParameters, bends, solve
from models.fit.spline import Spline
from models.fit.stretches import BRIEFEST_US, Stretch
from models.fit.tracks import Pixels, Tracks

_TILE_POINTS = 250_000  # Small enough for the CPU's cache.
_SAMPLE_POINTS, _SAMPLED_STRETCHES, _SAMPLED_ROWS = 100_000, 3, 48
_MIN_EVENTS = 4  # A pixel with fewer has seen only noise, which would teach that events mean nothing.
_RENDERED_AT_ONCE = 250_000
_MAX_THREADS = 4


@dataclass(frozen=True)
class Variant:
    """For ablations."""

    confident: bool = False  # Every event counts in full.
    linear: bool = False  # M is straight between control points.


@contextmanager
def _threads_for_tiles() -> Iterator[int]:
    """A tile's tensors are too small for PyTorch to share out well, so each thread takes tiles of its own."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield min(threads, _MAX_THREADS)
    finally:
        torch.set_num_threads(threads)


def _sample(stretch: Stretch, rng: np.random.Generator) -> Pixels | None:
    """Takes busy pixels, from rows chosen by their share of the events."""
    per_row = stretch.events.per_row()
    if len(stretch.anchors) < 2 or not per_row.any():
        return None
    rows = rng.choice(len(per_row), min(_SAMPLED_ROWS, int(np.count_nonzero(per_row))), False, per_row / per_row.sum())
    parts = []
    for row in rows.tolist():
        pixels = stretch.pixels(slice(row, row + 1))
        counts = np.bincount(pixels.owner, minlength=len(pixels.light))
        busy = (counts >= _MIN_EVENTS) & (counts < 50 + 5 * np.quantile(counts, 0.95))
        parts.append(pixels.only(busy))
    firsts = np.cumsum([0, *(len(part.light) for part in parts)])
    merged = {name: np.concatenate([getattr(part, name) for part in parts]) for name in ("t", "on", "light", "clipped")}
    owner = np.concatenate([part.owner + first for part, first in zip(parts, firsts, strict=False)])
    return parts[0]._replace(owner=owner, **merged) if len(owner) else None  # type: ignore[arg-type]


def _tiles(stretch: Stretch) -> Iterator[tuple[slice, slice]]:
    height, width = stretch.anchors[0].light.shape
    points, top = stretch.events.per_row() + width * (2 * len(stretch.anchors) + 2), 0
    while top < height:
        bottom = top + max(int(np.searchsorted(points[top:].cumsum(), _TILE_POINTS)), 1)
        step = max(width * _TILE_POINTS // max(int(points[top]), _TILE_POINTS), 1)
        yield from ((slice(top, bottom), slice(left, left + step)) for left in range(0, width, step))
        top = bottom


class Fit:
    def __init__(self, dark: float, variant: Variant | None = None) -> None:
        self.sensor, self._variant = SensorParameters(dark), variant or Variant()
        self.sampled_events = 0
        self._sums = np.zeros(4)  # The bends' squares and their number; the confidences and theirs.

    def learn_sensor(self, stretches: Iterable[Stretch], progress: Progress) -> None:
        rng = np.random.default_rng(0)
        samples: list[Pixels] = []
        for pixels in filter(None, (_sample(stretch, rng) for stretch in stretches)):
            samples = sorted([*samples, pixels], key=lambda sample: -len(sample.t))[:_SAMPLED_STRETCHES]
        points = sum(len(sample.t) + 2 * sample.light.size for sample in samples)
        samples = [sample.only(rng.random(len(sample.light)) < _SAMPLE_POINTS / points) for sample in samples]
        tiles = [Tracks.of(sample).grouped() for sample in samples if len(sample.t)]
        self.sampled_events = sum(len(tile.members) for tile in tiles)
        if tiles:
            with _threads_for_tiles():
                solve(self.sensor, tiles, True, self._variant.confident, progress)

    def frames(self, stretch: Stretch, exposure_us: int, progress: Progress) -> Iterator[Frame]:
        """An exposure that reaches beyond the stretch is cut short."""
        middles = np.array([*stretch.times, stretch.end_us]) - stretch.start_us
        length_us, half_us = stretch.end_us - stretch.start_us, max(exposure_us, BRIEFEST_US) / 2
        starts = torch.from_numpy(np.clip(middles - half_us, 0, length_us - BRIEFEST_US / 2) / 1e6)
        ends = torch.from_numpy(np.clip(middles + half_us, BRIEFEST_US / 2, length_us) / 1e6)
        shape = stretch.anchors[0].light.shape
        with TemporaryFile() as file:
            pictures = np.memmap(file, np.uint8, "w+", shape=(len(middles), *shape))

            def render(place: tuple[slice, slice]) -> tuple[int, np.ndarray]:
                (spline, sums), tile = self._solve(stretch.pixels(*place)), pictures[:, *place]
                step = max(_RENDERED_AT_ONCE // tile[0].size, 1)
                for some in (slice(first, first + step) for first in range(0, len(middles), step)):
                    shown = stretch.show(spline.light(starts[some], ends[some]).numpy())
                    tile[some] = shown.T.reshape(tile[some].shape)
                return place[0].stop, sums

            with (
                _threads_for_tiles() as threads,
                closing(prefetch_map(render, _tiles(stretch), threads, threads)) as done,
            ):
                for bottom, sums in done:
                    self._sums += sums
                    progress(bottom / shape[0])
            yield from (Frame(t_us, np.array(picture)) for t_us, picture in zip(stretch.times, pictures, strict=False))
            if stretch.gap:
                yield from follow_flow(Frame(stretch.end_us, np.array(pictures[-1])), *stretch.gap)

    def report(self) -> dict[str, Any]:
        """Without motion between two anchors, nothing tells the thresholds."""
        off, on = self.sensor.thresholds.tolist() if self.sampled_events else (None, None)
        bend_squares, bend_count, trust, events = self._sums.tolist()
        return {
            "on_threshold": on,
            "off_threshold": off,
            "dark_level": self.sensor.dark.item(),
            "residual": (bend_squares / bend_count) ** 0.5 if bend_count else None,
            "mean_confidence": trust / events if events else None,
            "sampled_events": self.sampled_events,
        }

    def _solve(self, pixels: Pixels) -> tuple[Spline, np.ndarray]:
        """Also returns its part of the report's sums. Pixels without events have nothing to learn."""
        steps, sensor, sums = torch.zeros(0), self.sensor, np.zeros(4)
        if len(pixels.t):
            busy = Tracks.of(pixels.only(np.bincount(pixels.owner, minlength=len(pixels.light)) > 0)).grouped()
            confident = self._variant.confident or len(pixels.exposures) < 2
            (steps,) = solve(sensor, [busy], False, confident, lambda _: None)
            left = bends(busy.tracks, busy.sizes * steps, sensor)
            trust = (busy.sizes * steps / sensor.steps(busy.tracks.on, torch.ones(1))).sum()
            steps = steps[busy.members]
            sums[:] = float(left.clamp(-2, 2).square().sum()), left.numel(), float(trust), len(steps)
        return Spline(Tracks.of(pixels), steps, sensor.dark.item(), self._variant.linear), sums
