from capture_app.analysis.motion_windows import motion_windows
from capture_app.analysis.segmentation.segmenter import Cycle


def test_a_window_ends_at_its_closing_or_else_at_the_next_opening_or_the_end():
    cycles = [Cycle(10, 20, close_t_us=90), Cycle(100, 120), Cycle(200, 220)]
    assert motion_windows(cycles, end_us=250) == [(20, 90), (120, 200), (220, 250)]
    assert motion_windows([]) == []
