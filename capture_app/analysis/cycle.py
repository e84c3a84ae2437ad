"""What the analyser keeps of one cycle: enough to give its items again from its own events alone."""

from collections import deque
from collections.abc import Iterable, Iterator
from copy import deepcopy
from heapq import merge
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from capture_app.analysis.flicker_filter import FlickerFilter
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.motion_router import MotionRouter
from capture_app.analysis.pipeline import FrameRequest, Mark, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from drivers.formats.events import Events, Size


class AnalysedCycle(NamedTuple):
    keyframe: Keyframe
    flicker_filter: FlickerFilter | None  # As it was at the keyframe.
    marks: list[Mark]  # Up to the next keyframe.

    def items(self, parts: Iterable[Events], times: Iterable[int]) -> Iterator[PipelineItem]:
        """Those that followed its keyframe in the pipeline. `parts` are the recording's events in its hold."""
        router = MotionRouter(Size(*self.keyframe.anchor.shape[::-1]), deepcopy(self.flicker_filter))
        pending, phase = deque(merge(self.marks, ((t_us, t_us) for t_us in times), key=itemgetter(0))), Phase.MOTION
        for events in chain(filter(len, parts), [Events.allocate()]):
            last_us = int(events.t[-1]) if len(events) else None
            while pending and (last_us is None or pending[0][0] <= last_us):
                t_us, mark = pending.popleft()
                earlier, events = events.split(t_us)
                yield from router.route(earlier, t_us)
                if isinstance(mark, int):
                    yield FrameRequest(t_us, phase)
                elif not isinstance(mark, Phase):
                    router.set_flicker(mark)
                elif (phase := mark) is Phase.MOTION:
                    yield from router.resume(t_us)
                else:
                    router.close()
            if last_us is not None:
                yield from router.route(events, last_us)
