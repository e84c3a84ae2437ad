"""How the latest openings went."""

from collections.abc import Callable

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QHeaderView, QLabel, QTableWidget, QTableWidgetItem, QWidget

from capture_app.analysis.keyframes.scores import OpeningReport
from capture_app.core.preview.snapshot import Snapshot
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import column
from capture_app.gui.widgets.pictures import pixmap
from capture_app.gui.widgets.theme import Text
from capture_app.schema.scores import CLOSURE_METHOD, OpeningScores

_ROWS = 5
_COLUMNS: dict[str, tuple[str, Callable[[OpeningScores], str]]] = {
    "Fired": ("The share of pixels that fired", lambda s: f"{s.fired:.1%}"),
    "Spread": ("Of the first events' times, from 5 to 95 %", lambda s: f"{s.spread_ms:.0f} ms"),
    "Noise": ("Of the first events' times", lambda s: f"{s.noise:.1%}"),
    "Peak": ("Against the rate that the sensor is rated for", lambda s: "FULL" if s.saturated else f"{s.load:.0%}"),
    "Dark": ("How far the closing took bright pixels down", lambda s: f"{s.darkness:.1f} EV" if s.darkness else "–"),
    "Moved": ("The share of the view that changed in the blind time", lambda s: f"{s.motion:.0%}"),
    "Sharp": ("Higher is sharper, for one scene", lambda s: f"{s.sharpness:.1f}"),
}
_CLOSURE = (
    f"Closure\n({CLOSURE_METHOD})",
    f"How near the live picture of {CLOSURE_METHOD} came to this keyframe at the end of the hold. Higher is better",
)


def advice(snapshot: Snapshot) -> tuple[str, str]:
    """Returns words, and their colour."""
    remarks = snapshot.openings[-1].scores.advice() if snapshot.openings else []
    remarks += [snapshot.flicker.advice] if snapshot.flicker and snapshot.flicker.advice else []
    if remarks:
        return "⚠ " + " ".join(remarks), theme.colours.warning
    return "✓ The last opening was good." * bool(snapshot.openings), theme.colours.good


def _plot() -> pg.PlotWidget:
    plot = pg.PlotWidget(background=theme.colours.background, enableMenu=False)
    plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    for side in ("left", "bottom"):
        plot.getAxis(side).setTextPen(theme.colours.faint)
    return plot


class OpeningsPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.table = QTableWidget(_ROWS, len(_COLUMNS) + 1)
        for place, (title, tip) in enumerate([*((title, tip) for title, (tip, _) in _COLUMNS.items()), _CLOSURE]):
            self.table.setHorizontalHeaderItem(place, heading := QTableWidgetItem(title))
            heading.setToolTip(tip)
        self.table.setVerticalHeaderLabels(["Last", *(f"−{age}" for age in range(1, _ROWS))])
        for header in (self.table.horizontalHeader(), self.table.verticalHeader()):
            header.setMinimumSectionSize(16)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        times, trace = _plot(), _plot()
        times.hideAxis("left")
        trace.hideAxis("bottom")
        self._histogram = times.plot(stepMode="center", fillLevel=0, brush=theme.colours.on, pen=None)
        self._sharpness = trace.plot(pen=theme.colours.text, symbol="o", symbolSize=4, symbolBrush=theme.colours.text)
        self._map = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self._map.setMinimumSize(1, 1)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 2, 0, 0)
        layout.addWidget(self.table, 19)
        for title, part in (("First events, ms", times), ("Silent pixels, in white", self._map), ("Sharpness", trace)):
            layout.addWidget(column(Text(title, theme.colours.faint), part, grow=(part,)), 6)
        self._shown: object = None

    def refresh(self, openings: list[OpeningReport]) -> None:
        if (
            shown := [(one.middle_us, one.scores, one.closure_db) for one in openings]
        ) == self._shown or not self.isVisible():
            return
        self._shown = shown
        self.table.clearContents()
        for age, opening in enumerate(openings[: -_ROWS - 1 : -1]):
            closure = "–" if opening.closure_db is None else f"{opening.closure_db:.1f} dB"
            for place, text in enumerate([*(words(opening.scores) for _, words in _COLUMNS.values()), closure]):
                self.table.setItem(age, place, item := QTableWidgetItem(text))
                item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
        self._sharpness.setData([opening.scores.sharpness for opening in openings])
        if not openings:
            self._histogram.clear()
            self._map.clear()
            return
        counts, edges = np.histogram(openings[-1].first_ms, 50, (0, max(1.1 * openings[-1].scores.last_ms, 1)))
        self._histogram.setData(edges, counts)
        smooth = Qt.TransformationMode.SmoothTransformation
        self._map.setPixmap(
            pixmap(openings[-1].silent).scaled(self._map.size(), Qt.AspectRatioMode.KeepAspectRatio, smooth)
        )
