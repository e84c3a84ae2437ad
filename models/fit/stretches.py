"""Cuts a recording into stretches that can be fitted one at a time: some anchors, and the events between them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.keyframes.gamma import CLIPPED
from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.tone_curve import ToneCurve, match_histogram
from capture_app.analysis.pipeline import FrameRequest, frame_times
from capture_app.common.hashing import content_digest
from capture_app.common.progress import Progress
from capture_app.reconstruction.frame import keyframe_picture, to_grey
from capture_app.reconstruction.frame_states import FrameStates
from capture_app.storage.source import Source
from drivers.datasets.base import FrameEventRecording
from models.fit.event_rows import EventRows
from models.fit.tracks import Pixels

BRIEFEST_US = 200  # A picture of an instant is taken as exposed for this long.

_MAX_ANCHORS, _MAX_ANCHOR_PIXELS = 64, 12_000_000


class Anchor(NamedTuple):
    start_us: int
    end_us: int
    light: np.ndarray
    clipped: np.ndarray


@dataclass(frozen=True)
class Stretch:
    """It is valid until the next one is asked for."""

    anchors: list[Anchor]
    events: EventRows
    end_us: int
    times: list[int]  # Of the frames that it gives.
    show: Callable[[np.ndarray], np.ndarray]  # From light to 8 bits.
    keyframes: list[np.ndarray]  # Those that are new.
    gap: tuple[Keyframe, list[int]] | None = None  # The keyframe that follows the blind time, and the frames in that.

    @property
    def start_us(self) -> int:
        return self.anchors[0].start_us

    def pixels(self, rows: slice, columns: slice = slice(None)) -> Pixels:
        events, width = self.events.read(rows, self.start_us, self.end_us), self.anchors[0].light.shape[1]
        left, right, _ = columns.indices(width)
        events = events[(events.x >= left) & (events.x < right)]
        owner = (events.y.astype(np.int64) - rows.start) * (right - left) + events.x - left
        light = np.stack([anchor.light[rows, columns].ravel() for anchor in self.anchors], 1)
        clipped = np.stack([anchor.clipped[rows, columns].ravel() for anchor in self.anchors], 1)
        exposures = (np.array([anchor[:2] for anchor in self.anchors]) - self.start_us) / 1e6
        seconds = (self.end_us - self.start_us) / 1e6
        return Pixels(owner, (events.t - self.start_us) / 1e6, events.p > 0, exposures, light, clipped, seconds)


class _NoNetworks:
    keyframe_digest = content_digest([Path(__file__)])

    def denoise(self, channels: np.ndarray) -> np.ndarray:
        """First events, corrected by the counts, which also saw what moved since."""
        log_i, _, opening_excess, closing_excess = channels[:4]
        moved = cv2.blur(np.abs(cv2.blur(opening_excess - closing_excess, (3, 3))), (3, 3))
        moved = np.clip(5 * moved - 0.6, 0, 1)
        after = log_i + opening_excess * (0.6 + 0.4 * moved)
        before = log_i + closing_excess * moved + 0.6 * opening_excess * (1 - moved)
        return np.stack([cv2.bilateralFilter(picture, 5, 0.25, 1.5) for picture in (after, after, before)])


def untrained_analysis(source: Source, progress: Progress) -> Analysis:
    """No trained network has a part in its keyframes."""
    return Analysis(source, _NoNetworks(), linearise=False).made(progress)


def _window(first: Keyframe, last: Keyframe | None, events: EventRows, times: list[int]) -> Stretch:
    thresholds, never = (last or first).thresholds, np.zeros(first.log_intensity.shape, bool)
    tone = ToneCurve(thresholds.linear(first.tone.log_intensity), first.tone.values)

    def anchor(t_us: int, log_intensity: np.ndarray) -> Anchor:
        return Anchor(t_us - BRIEFEST_US, t_us, np.exp(thresholds.linear(log_intensity)), never)

    def show(light: np.ndarray) -> np.ndarray:
        return to_grey(tone.picture(np.log(np.maximum(light, 1e-9))))

    anchors, pictures = [anchor(first.t_us, first.anchor)], [keyframe_picture(first)]
    if last is None:
        return Stretch(anchors, events, max([first.t_us, *times]) + BRIEFEST_US, times, show, pictures)
    end_us, before = max(last.blind_since_us, first.t_us + BRIEFEST_US), last.log_intensity_before
    anchors.append(anchor(end_us, match_histogram(before, sample(before), sample(first.log_intensity))))
    seen = sum(t_us <= end_us for t_us in times)
    return Stretch(anchors, events, end_us, times[:seen], show, pictures, (last, times[seen:]))


def iris_stretches(analysis: Analysis, fps: float, progress: Progress, states: FrameStates) -> Iterator[Stretch]:
    first: Keyframe | None = None
    times: list[int] = []
    with closing(EventRows(analysis.source.size)) as events:
        for item in states.watch(analysis.items(analysis.frame_times(fps))):
            if isinstance(item, Keyframe):
                if first:
                    progress(float(np.interp(item.t_us, [analysis.keyframe_times[0], analysis.end_us], [0, 1])))
                    yield _window(first, item, events, times)
                first, times = item, []
                events.forget(item.t_us)
            elif isinstance(item, FrameRequest):
                times.append(item.t_us)
            else:
                events.add(item)
        if first:
            progress(1)
            yield _window(first, None, events, times)


def frame_stretches(
    dataset: FrameEventRecording,
    pictures: Iterator[np.ndarray],
    every: int,
    fps: float,
    exposure_us: int,
    progress: Progress,
) -> Iterator[Stretch]:
    """Stretches overlap, so that no frame's exposure is cut short where they meet."""
    linear, count = np.linspace(0, 1, 256, dtype=np.float32) ** dataset.gamma, len(dataset.frame_times)
    times = deque(dataset.output_times or frame_times(fps, dataset.frame_times[0], dataset.frame_times[-1]))
    most = int(np.clip(_MAX_ANCHOR_PIXELS // dataset.size.pixels, 4, _MAX_ANCHORS))
    anchors: list[Anchor] = []
    fresh: list[np.ndarray] = []
    packets, read_us = (packet for packet, _ in dataset.read()), -1
    with closing(EventRows(dataset.size)) as events:
        for index, (picture, (start_us, end_us)) in enumerate(zip(pictures, dataset.exposures, strict=True)):
            if index % every and index < count - 1:
                continue
            start_us = max(min(start_us, end_us - BRIEFEST_US), anchors[-1].end_us if anchors else -BRIEFEST_US)
            anchors.append(Anchor(start_us, max(end_us, start_us + 1), linear[picture], picture >= CLIPPED))
            fresh.append(picture)
            while read_us < end_us and (packet := next(packets, None)):
                events.add(packet.events)
                read_us = packet.until_us
            progress((index + 1) / count)
            if len(fresh) < most and index < count - 1:
                continue
            due = len(times) if index == count - 1 else sum(t_us < start_us - exposure_us for t_us in times)
            own = list(islice(times, due))
            yield Stretch(
                anchors, events, anchors[-1].end_us, own, lambda light: to_grey(light, 1 / dataset.gamma), fresh
            )
            times, fresh = deque(islice(times, due, None)), []
            needed_us = (times[0] if times else end_us) - exposure_us
            anchors = anchors[max(sum(anchor.end_us <= needed_us for anchor in anchors) - 1, 0) :]
            events.forget(anchors[0].start_us)
