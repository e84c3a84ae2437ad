"""A clip is one motion window in the form that the compact model trains on: its events, and the truth at each frame."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.reconstruction.flow_filter.lucas_kanade import CELL
from capture_app.reconstruction.pass_start import PassStart, pad
from drivers.formats.events import Events

_TONE_KNOTS = 128


@dataclass(frozen=True)
class WindowItems:
    first: Keyframe
    last: Keyframe
    requests: list[FrameRequest]
    slices: list[list[Events]]  # The events before each request, and after the last.


def window_items(items: Iterable[PipelineItem]) -> Iterator[WindowItems]:
    first: Keyframe | None = None
    requests: list[FrameRequest] = []
    slices: list[list[Events]] = [[]]
    for item in items:
        if isinstance(item, Keyframe):
            if first:
                seen = [request for request in requests if request.t_us <= item.blind_since_us]
                rest = [events for parts in slices[len(seen) :] for events in parts]
                yield WindowItems(first, item, seen, [*slices[: len(seen)], rest])
            first, requests, slices = item, [], [[]]
        elif isinstance(item, FrameRequest):
            requests.append(item)
            slices.append([])
        else:
            slices[-1].append(item)


@dataclass(frozen=True)
class Clip:
    """Where an axis has two entries, they are for the forward and the backward pass."""

    times_us: np.ndarray  # Of the first keyframe, the frames, and the window's end.
    places: np.ndarray  # The events' x and y.
    stamps: np.ndarray  # Twice their times from the first keyframe, plus their polarities.
    ends: np.ndarray  # How many come before each of the times.
    flags: np.ndarray  # Whether the first keyframe is an opening, and whether the events are filtered.
    thresholds: np.ndarray  # As known at the first keyframe and each frame, and last as known in hindsight.
    keyframes: np.ndarray  # By direction: the log intensity, the anchor and the imbalance.
    tones: np.ndarray  # By direction: the knots' log intensities and values.
    earlier: np.ndarray  # The picture of the keyframe before the first.
    truth: np.ndarray  # By frame: 8-bit codes of the scene, and of each pixel's reference.
    code_table: np.ndarray  # By direction: the log intensities that the codes mean.
    flow: np.ndarray  # By frame and direction: where each cell was at the pass's previous frame.

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez(path, **{field.name: getattr(self, field.name) for field in fields(self)})

    def cropped(self, side: int, rng: np.random.Generator) -> Self:
        """Returns a random square, mirrored and turned at random."""
        cells = side // CELL
        top, left = (int(rng.integers(length // CELL - cells + 1)) for length in self.earlier.shape)
        (down, across), turned = rng.choice([-1, 1], 2).tolist(), rng.random() < 0.5

        def cut(channels: np.ndarray, by: int = CELL) -> np.ndarray:
            part = channels[..., by * top : by * (top + cells), by * left : by * (left + cells)][..., ::down, ::across]
            return part.swapaxes(-1, -2) if turned else part

        flow = cut(self.flow, 1) * np.array([across, down], np.float32)[:, None, None]
        x, y = (places - np.uint16(CELL * first) for places, first in zip(self.places, (left, top), strict=True))
        kept = np.flatnonzero((x < side) & (y < side))  # The others have wrapped around.
        places = [own[kept] if way > 0 else np.uint16(side - 1) - own[kept] for own, way in ((x, across), (y, down))]
        parts = {name: cut(getattr(self, name)) for name in ("keyframes", "earlier", "truth")}
        parts |= {"flow": flow[:, :, ::-1] if turned else flow, "places": np.array(places[:: -1 if turned else 1])}
        parts |= {"stamps": self.stamps[kept], "ends": kept.searchsorted(self.ends)}
        return replace(self, **{name: np.ascontiguousarray(part) for name, part in parts.items()})

    def start(self, backward: bool, hindsight: bool) -> PassStart:
        scene, anchor, _ = self.keyframes[int(backward)].astype(np.float32)
        imbalance = self.keyframes[int(hindsight), 2].astype(np.float32)
        tone, t_us = ToneCurve(*self.tones[int(backward)]), int(self.times_us[-backward])
        sensor = ContrastThresholds(*self.thresholds[-hindsight].tolist()), imbalance
        flags = backward, hindsight, True, bool(self.flags[0]) and not backward, bool(self.flags[1])
        return PassStart(t_us, tone.picture(scene), scene, anchor, tone, *sensor, *flags)

    def events(self, index: int) -> Events:
        """Those before a frame, or after the last."""
        part = slice(*self.ends[index : index + 2])
        stamps, x, y = self.stamps[part], self.places[0, part], self.places[1, part]
        return Events((stamps >> 1) + self.times_us[0], x, y, (stamps & 1).astype(np.uint8))


def measured_parts(window: WindowItems) -> dict[str, np.ndarray]:
    """Returns those fields of a Clip that need no knowledge of the truth."""
    starts = PassStart.after(window.first), PassStart.before(window.last)
    times = np.array([starts[0].t_us, *(request.t_us for request in window.requests), starts[1].t_us])
    keyframes = pad(np.array([[start.log_intensity, start.anchor, start.imbalance] for start in starts]), 2 * CELL)
    events = Events.join([part for parts in window.slices for part in parts])
    knots = [np.linspace(start.tone.log_intensity[0], start.tone.log_intensity[-1], _TONE_KNOTS) for start in starts]
    thresholds = [starts[0].thresholds, *map(window.first.thresholds_at, times[1:-1]), starts[1].thresholds]
    return {
        "times_us": times,
        "places": np.array([events.x, events.y]),
        "stamps": (2 * (events.t - times[0]) + events.p).astype(np.int32),
        "ends": np.cumsum([0, *(sum(map(len, parts)) for parts in window.slices)]),
        "flags": np.array([starts[0].opened, starts[0].filtered]),
        "thresholds": np.array(thresholds),
        "keyframes": keyframes.astype(np.float16),
        "tones": np.array([[places, start.tone(places)] for places, start in zip(knots, starts, strict=True)]),
    }
