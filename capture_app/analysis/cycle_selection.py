"""What the operator's labels leave of a recording's cycles."""

from collections.abc import Sequence

from capture_app.analysis.motion_windows import motion_windows
from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.schema.damage import END_OF_TIME_US, CycleVerdict
from capture_app.schema.labels import Labels


class CycleSelection:
    def __init__(self, labels: Labels, cycles: Sequence[Cycle], verdicts: Sequence[CycleVerdict]) -> None:
        self._cycles = cycles
        self.windows = motion_windows(cycles)[:-1]
        self.spans = list(self.windows)  # As trimmed.
        self.rejected: list[int] = []  # With those of which a trim leaves nothing.
        for verdict, (start_us, end_us) in zip(verdicts, self.windows, strict=True):
            label = labels.cycle(verdict)
            start_us = start_us if label.start_us is None else max(label.start_us, start_us)
            end_us = end_us if label.end_us is None else min(label.end_us, end_us)
            if label.choice == "reject" or (label.trimmed and start_us >= end_us):
                self.rejected.append(verdict.index)
            else:
                self.spans[verdict.index] = start_us, end_us

    def trimmed(self, index: int) -> tuple[bool, bool]:
        """At its start, and at its end."""
        return self.spans[index][0] != self.windows[index][0], self.spans[index][1] != self.windows[index][1]

    def excluded_spans(self, keep_openings: bool = False) -> list[tuple[int, int]]:
        """The times that the labels take out, in order. What lies beyond the whole cycles goes with the outer ones.

        With `keep_openings`, the events stay that make the first keyframe of a cycle which keeps its start.
        """
        cut_starts = [index in self.rejected or self.trimmed(index)[0] for index in range(len(self.spans))]
        spans: list[tuple[int, int]] = []

        def add(start_us: int, end_us: int) -> None:
            spans.append((spans.pop()[0] if spans and spans[-1][1] >= start_us else start_us, end_us))

        for index, (start_us, end_us) in enumerate(self.spans):
            later, first_us = self._cycles[index + 1], self.windows[index][0] if index else 0
            if index + 1 == len(self.spans):
                last_us = END_OF_TIME_US
            else:
                last_us = later.blind_since_us if keep_openings and not cut_starts[index + 1] else later.motion_t_us
            if index in self.rejected:
                add(first_us, last_us)
                continue
            if cut_starts[index]:
                add(first_us, start_us)
            if self.trimmed(index)[1]:
                add(end_us, last_us)
        return spans

    @property
    def notes(self) -> list[str]:
        return [
            f"Cycle {index} is rejected, and left out."
            if index in self.rejected
            else f"Cycle {index} is trimmed to {start_us / 1e6:.3f} to {end_us / 1e6:.3f} s."
            for index, (start_us, end_us) in enumerate(self.spans)
            if index in self.rejected or any(self.trimmed(index))
        ]
