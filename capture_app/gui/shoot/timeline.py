"""The last few seconds: the iris, the event rates and the phases."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt

from capture_app.analysis.motion_windows import motion_windows
from capture_app.analysis.segmentation.segmenter import Phase
from capture_app.analysis.segmentation.ticks import TICK_US
from capture_app.core.preview.snapshot import HISTORY, Snapshot
from capture_app.gui.widgets import theme

_SHADES = {Phase.OPENING: (255, 179, 71, 70), Phase.MOTION: (111, 208, 140, 26), Phase.CLOSING: (90, 176, 255, 70)}
_BIN_TICKS = 8
_LOWEST, _HIGHEST = 3.0, 9.0  # Powers of ten, in events a second.
_IRIS_BASE, _IRIS_HEIGHT = 9.4, 2.0  # The iris has a lane above the rates.


def _spans(snapshot: Snapshot) -> dict[Phase, list[tuple[int, int]]]:
    cycles, motion = snapshot.cycles, motion_windows(snapshot.cycles, snapshot.t_us)
    ends = [*(cycle.open_t_us for cycle in cycles[1:]), snapshot.t_us]
    spans = {
        Phase.OPENING: [(cycle.open_t_us, cycle.motion_t_us) for cycle in cycles],
        Phase.MOTION: motion,
        Phase.CLOSING: [(close_us, end_us) for (_, close_us), end_us in zip(motion, ends, strict=False)],
    }
    if snapshot.cycles and (first := snapshot.cycles[0]).prior_close_t_us is not None:
        spans[Phase.CLOSING].insert(0, (first.prior_close_t_us, first.open_t_us))
    return spans


class Timeline(pg.PlotWidget):
    def __init__(self) -> None:
        super().__init__(background=theme.colours.background, enableMenu=False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setYRange(_LOWEST, _IRIS_BASE + _IRIS_HEIGHT + 0.5, padding=0)
        ticks = [(4, "10 kev/s"), (6, "1 Mev/s"), (8, "100 Mev/s"), (_IRIS_BASE, "closed"), (_IRIS_BASE + 2, "open")]
        self.getAxis("left").setTicks([ticks])
        self.getAxis("left").setWidth(74)
        for side in ("left", "bottom"):
            self.getAxis(side).setTextPen(theme.colours.faint)
        self.getAxis("bottom").tickStrings = lambda values, *_: [f"{value:g} s" for value in values]
        self._shades = {
            phase: pg.PlotCurveItem(pen=None, fillLevel=0, brush=pg.mkBrush(shade)) for phase, shade in _SHADES.items()
        }
        pens = pg.mkPen(theme.colours.off, style=Qt.PenStyle.DotLine), pg.mkPen(theme.colours.on)
        self._rates = [pg.PlotCurveItem(pen=pen, skipFiniteCheck=True) for pen in pens]
        self._iris = pg.PlotCurveItem(pen=theme.colours.text)
        for item in (*self._shades.values(), *self._rates, self._iris):
            self.addItem(item)

    @staticmethod
    def legend() -> str:
        lines = (("iris", theme.colours.text), ("ON", theme.colours.on), ("OFF", theme.colours.off))
        shades = (("closing", theme.colours.off), ("opening", theme.colours.on), ("motion", theme.colours.good))
        marks = [("┅" if line[0] == "OFF" else "━", *line) for line in lines] + [("█", *shade) for shade in shades]
        return " &nbsp; ".join(f"<span style='color:{colour}'>{mark}</span> {name}" for mark, name, colour in marks)

    def refresh(self, snapshot: Snapshot, pixels: int, iris: np.ndarray, length: float | None) -> None:
        """A recording of a shorter `length` than the history fills the width."""
        span = min(length or HISTORY, HISTORY)
        self.setXRange(-span, 0, padding=0)
        bin_ticks = max(round(_BIN_TICKS * span / HISTORY), 1)

        def age(t_us: np.ndarray) -> np.ndarray:
            return np.clip((t_us - snapshot.t_us) / 1e6, -HISTORY, 0)

        rates = snapshot.rates[snapshot.rates[:, 0] < snapshot.t_us]
        # Bins are tied to the sensor's clock, or the curves would shimmer as they scroll.
        starts = np.flatnonzero(rates[:, 0] // TICK_US % bin_ticks == 0)
        binned = np.add.reduceat(rates, starts)[:-1] / bin_ticks if len(starts) else rates[:0]
        for curve, rate in zip(self._rates, binned.T[1:], strict=True):
            curve.setData(age(binned[:, 0]), np.log10(np.clip(rate * pixels, 10**_LOWEST, 10**_HIGHEST)))
        for phase, spans in _spans(snapshot).items():
            self._shades[phase].setData(age(np.repeat(spans, 2)), np.tile([0.0, 20, 20, 0], len(spans)))
        if len(iris):
            start_us = max(snapshot.t_us - HISTORY * 1e6, rates[0, 0] if len(rates) else 0)
            times = np.clip([start_us, *iris[:, 0], snapshot.t_us], start_us, snapshot.t_us)
            apertures = np.interp(times, *iris.T) / max(iris[-12:, 1].max(), 1e-3)
            self._iris.setData(age(times), _IRIS_BASE + _IRIS_HEIGHT * np.minimum(apertures, 1))
        else:
            self._iris.clear()
