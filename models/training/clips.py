"""A clip is one motion window in the form that the compact model trains on: event counts by frame, and the truth."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from capture_app.processing.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.keyframes.tone_curve import ToneCurve
from capture_app.processing.pipeline import FrameRequest, PipelineItem
from capture_app.reconstruction.channels import PassStart, pad
from capture_app.reconstruction.event_slice import EventSlice
from capture_app.reconstruction.fusion_inputs import CELL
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
    counts: np.ndarray  # By slice, as EventSlice holds them.
    timing: np.ndarray  # The slices' `times`, in slice lengths from their starts.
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
        parts = {name: cut(getattr(self, name)) for name in ("counts", "keyframes", "earlier", "truth")}
        parts |= {"timing": cut(self.timing, CELL // 2), "flow": flow[:, :, ::-1] if turned else flow}
        return replace(self, **{name: np.ascontiguousarray(part) for name, part in parts.items()})

    def start(self, backward: bool, hindsight: bool) -> PassStart:
        scene, anchor, _ = self.keyframes[int(backward)].astype(np.float32)
        imbalance = self.keyframes[int(hindsight), 2].astype(np.float32)
        tone, t_us = ToneCurve(*self.tones[int(backward)]), int(self.times_us[-backward])
        sensor = ContrastThresholds(*self.thresholds[-hindsight].tolist()), imbalance
        return PassStart(t_us, tone.picture(scene), scene, anchor, tone, *sensor, backward, hindsight)


def measured_parts(window: WindowItems) -> dict[str, np.ndarray]:
    """Returns those fields of a Clip that need no knowledge of the truth."""
    starts = PassStart.after(window.first), PassStart.before(window.last)
    times = np.array([starts[0].t_us, *(request.t_us for request in window.requests), starts[1].t_us])
    keyframes = pad(np.array([[start.log_intensity, start.anchor, start.imbalance] for start in starts]), 2 * CELL)
    counts, timing = [], []
    for start_us, end_us, parts in zip(times[:-1].tolist(), times[1:].tolist(), window.slices, strict=True):
        summed = EventSlice(keyframes.shape[2:], start_us)
        for events in parts:
            summed.add(events)
        counts.append(np.minimum(summed.counts, 255).astype(np.uint8))
        timing.append(np.minimum(summed.times / max(end_us - start_us, 1), 1000).astype(np.float16))
    knots = [np.linspace(start.tone.log_intensity[0], start.tone.log_intensity[-1], _TONE_KNOTS) for start in starts]
    thresholds = [starts[0].thresholds, *(request.thresholds for request in window.requests), starts[1].thresholds]
    return {
        "times_us": times,
        "counts": np.array(counts),
        "timing": np.array(timing),
        "thresholds": np.array(thresholds),
        "keyframes": keyframes.astype(np.float16),
        "tones": np.array([[places, start.tone(places)] for places, start in zip(knots, starts, strict=True)]),
    }
