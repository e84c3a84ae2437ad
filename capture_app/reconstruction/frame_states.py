"""How each frame of a reconstruction came about, and which of them rest on damaged data."""

import csv
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.schema.damage import DamagedSpan

FrameState = Literal["reconstructed", "held", "interpolated", "damaged", "no keyframe"]


class FrameStates:
    """Follows the items that a reconstructor gets. A `causal` one never fills the iris's gap."""

    def __init__(self, causal: bool, keyed: bool = True) -> None:
        self._causal = causal
        self._usual: FrameState = "reconstructed" if keyed else "no keyframe"
        self._states: dict[int, FrameState] = {}

    def watch(self, items: Iterable[PipelineItem]) -> Iterator[PipelineItem]:
        window: list[int] = []
        for item in items:
            if isinstance(item, FrameRequest):
                window.append(item.t_us)
                if item.phase is not Phase.MOTION:
                    self._states[item.t_us] = "held"
            elif isinstance(item, Keyframe):
                for t_us in [] if self._causal else window:
                    self._states[t_us] = "interpolated" if t_us > item.blind_since_us else "reconstructed"
                window = []
            yield item

    def write_table(self, path: Path, times: Sequence[int], damaged: Iterable[DamagedSpan]) -> None:
        reasons = {frame: span.reason for span in damaged for frame in _frames_in(span, times)}
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["frame", "t_us", "state", "reason"])
            for frame, t_us in enumerate(times):
                state = "damaged" if frame in reasons else self._states.get(t_us, self._usual)
                table.writerow([frame, t_us, state, reasons.get(frame, "")])


def _frames_in(span: DamagedSpan, times: Sequence[int]) -> range:
    return range(bisect_left(times, span.start_us), bisect_left(times, span.end_us))


def spans_with_frames(spans: Iterable[DamagedSpan], times: Sequence[int]) -> list[DamagedSpan]:
    """Narrows each span to the frames that it holds, and drops those with none."""
    return [
        DamagedSpan(start_us=times[frames[0]], end_us=times[frames[-1]] + 1, reason=span.reason)
        for span in spans
        if (frames := _frames_in(span, times))
    ]
