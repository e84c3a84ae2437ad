"""What a player must know of a take before any frame is rendered."""

from bisect import bisect_right
from functools import cached_property
from typing import Self

from pydantic import BaseModel

from capture_app.analysis.pipeline import frame_times
from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.quality.scoring import scored
from capture_app.quality.verdict import current_verdict
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.scores import OpeningScores
from capture_app.schema.take import Verdict
from capture_app.storage.source import Source

FPS = 30


class TakeOutline(BaseModel):
    """It comes from the events as they are now, so it knows of damage that the stored verdict does not."""

    openings: list[Cycle]
    scores: list[OpeningScores]  # Of each opening.
    cycles: list[CycleVerdict]
    verdict: Verdict | None
    end_us: int

    @classmethod
    def of(cls, source: Source) -> Self:
        index = scored(source)
        cycles = index.cycle_verdicts
        return cls(
            openings=index.cycles,
            scores=index.openings,
            cycles=cycles,
            verdict=current_verdict(index),
            end_us=cycles[-1].end_us - 1 if cycles else index.last_t_us or 0,
        )

    @cached_property
    def keyframe_times(self) -> list[int]:
        return [opening.motion_t_us for opening in self.openings]

    @cached_property
    def times(self) -> list[int]:
        """Of the frames in the whole cycles. A take without one has those after its keyframe."""
        return list(frame_times(FPS, self.keyframe_times[0] - 1, self.end_us)) if self.openings else []

    def cycle_at(self, t_us: int) -> int:
        """Counted from keyframe to keyframe."""
        return max(bisect_right(self.keyframe_times, t_us) - 1, 0)
