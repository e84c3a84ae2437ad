"""The closure score: how near `live` has come, at the end of a hold, to the keyframe that follows.

That keyframe is a new measurement of the scene, so the score needs no true picture.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.keyframes.intensity import sample
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.keyframes.tone_curve import match_histogram
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.analysis.subsampling import Sampling, stride_for
from capture_app.reconstruction import grid
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.method import Method
from capture_app.reconstruction.render import LiveRenderer
from capture_app.schema.scores import Closure
from drivers.formats.events import Events, Size

MAX_PIXELS = 40_000

_ROUNDING = 1 / 12 / 255**2  # The mean square error of 8 bits, which keeps the score finite.
_QUIET_SHARE, _QUIET_SIDE = 0.25, 7


def _decibels(square_errors: np.ndarray) -> float:
    return round(float(-10 * np.log10(square_errors.mean() + _ROUNDING)), 2)


class ClosureMeter:
    """It asks for frames on the live grid, so no method's score depends on the pipeline's frame rate."""

    def __init__(self, model: Method, max_pixels: int = MAX_PIXELS) -> None:
        """It looks at an even grid of about `max_pixels` at most."""
        self._model, self._max_pixels, self._live = model, max_pixels, LiveRenderer(model)
        self._counts: EventCountImage | None = None  # Of the hold under way.
        self._start_us = self._due_us = 0

    def feed(self, item: PipelineItem) -> Closure | None:
        """A keyframe that ends a hold returns its closure."""
        if isinstance(item, Keyframe):
            self._sampling = Sampling.whole(size := Size(*item.anchor.shape[::-1]), stride_for(size, self._max_pixels))
            keyframe = self._sampling.keyframe(item)
            closure = self._compare(keyframe, self._counts) if self._counts else None
            self._begin(keyframe)
            return closure
        if self._counts and not isinstance(item, FrameRequest):
            self._counts.add(events := self._sampling.events(item))
            self._follow(events)
        return None

    def interrupt(self) -> None:
        """Gives up the hold under way."""
        self._counts = None

    def _begin(self, keyframe: Keyframe) -> None:
        self._counts = EventCountImage(Size(*keyframe.log_intensity.shape[::-1]))
        self._start_us, self._due_us = keyframe.t_us, grid.after(keyframe.t_us)
        self._live.feed(keyframe)

    def _follow(self, events: Events) -> None:
        while True:
            earlier, events = events.split(self._due_us)
            self._live.feed(earlier)
            if not len(events):
                return
            self._step(self._due_us)
            self._due_us = grid.after(int(events.t[0]))

    def _step(self, t_us: int) -> np.ndarray:
        frame = self._live.feed(FrameRequest(t_us, Phase.MOTION))
        assert frame
        return frame.picture

    def _compare(self, keyframe: Keyframe, counts: EventCountImage) -> Closure:
        end_us = max(keyframe.blind_since_us, self._start_us)
        live = self._step(end_us) / np.float32(255)
        scene = to_grey(keyframe.tone.picture(keyframe.log_intensity_before), self._model.gamma) / 255
        if keyframe.opening:  # Unlike a picture, an opening gives brightness and contrast on no fixed scale.
            live = match_histogram(live, sample(live), sample(scene))
        errors = (live - scene) ** 2
        activity = cv2.blur(counts.counts.sum(axis=0, dtype=np.float32), (_QUIET_SIDE, _QUIET_SIDE))
        quiet = activity <= np.quantile(activity, _QUIET_SHARE)
        return Closure(self._start_us, end_us, _decibels(errors), _decibels(errors[quiet]))


def closures(items: Iterable[PipelineItem], model: Method, max_pixels: int = MAX_PIXELS) -> Iterator[Closure]:
    """One for each keyframe but the first. Keyframes from openings must have been made with `model.denoise`."""
    meter = ClosureMeter(model, max_pixels)
    return (closure for item in items if (closure := meter.feed(item)))
