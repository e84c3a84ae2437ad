"""A cycle's motion window: from the end of its opening to the start of its closing."""

from collections.abc import Sequence

from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.schema.damage import END_OF_TIME_US


def motion_windows(cycles: Sequence[Cycle], end_us: int = END_OF_TIME_US) -> list[tuple[int, int]]:
    """One for each cycle. If no closing was seen, it lasts until the next opening, or until `end_us`."""
    ends = [*(cycle.open_t_us for cycle in cycles[1:]), end_us]
    return [(cycle.motion_t_us, cycle.close_t_us or end) for cycle, end in zip(cycles, ends, strict=False)]
