"""Optical flow follows the scene only in short steps, so at a low frame rate there are frames that no one sees."""

from collections.abc import Iterable, Iterator

from capture_app.processing.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.processing.keyframes.maker import Keyframe
from capture_app.processing.pipeline import FrameRequest, PipelineItem
from capture_app.processing.segmentation.segmenter import Phase
from drivers.formats.events import Events

_STEP_US, _MAX_STEP_US = 40_000, 70_000


def in_short_steps(items: Iterable[PipelineItem], added: set[int]) -> Iterator[PipelineItem]:
    """Adds requests wherever events would go on for too long without one, and their times to `added`."""
    waiting: list[Events] = []
    last_us, thresholds = None, ContrastThresholds()
    for item in items:
        if isinstance(item, Events):
            waiting.append(item)
            while last_us is not None and len(item) and item.t[-1] > last_us + _MAX_STEP_US:
                events = Events.join(waiting)
                quiet_steps = max(int(events.t[0]) - last_us - _MAX_STEP_US + _STEP_US, 0) // _STEP_US
                last_us += _STEP_US * max(quiet_steps, 1)
                earlier, later = events.split(last_us)
                added.add(last_us)
                yield from (earlier, FrameRequest(last_us, Phase.MOTION, thresholds))
                waiting = [later]
            if last_us is not None:
                continue
        yield from waiting
        waiting = []
        if not isinstance(item, Events):
            yield item
            thresholds = item.thresholds
            last_us = item.t_us if isinstance(item, Keyframe) or last_us is not None else None
    yield from waiting
