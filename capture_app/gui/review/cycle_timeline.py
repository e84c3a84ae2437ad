"""A take's cycles, with their scores, faults and labels. A click or a drag moves the playhead."""

from collections.abc import Callable
from itertools import groupby

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QBrush, QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from PySide6.QtWidgets import QWidget

from capture_app.core.review.outline import FPS, TakeOutline
from capture_app.core.review.player import Player
from capture_app.core.review.session import ReviewSession
from capture_app.gui.widgets import theme
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.labels import Labels
from capture_app.schema.scores import CLOSURE_METHOD

_OVERVIEW, _GAP, _RENDERED = 14, 10, 4  # Heights, in pixels.
_MIN_CYCLE_WIDTH = 170
_LINES = 4

Span = tuple[int, int]


def cycle_state(cycle: CycleVerdict, labels: Labels) -> tuple[str, str]:
    """Returns words, and their colour."""
    colours = theme.colours
    if not cycle.good:
        return "✗ Bad", colours.bad
    if labels.cycle(cycle).choice == "reject":
        return "✗ Rejected", colours.warning
    if labels.choice == "reject":
        return "✗ Take rejected", colours.warning
    return ("✓ Kept", colours.good) if labels.keeps(cycle) else ("Undecided", colours.faint)


def _scores(outline: TakeOutline, cycle: CycleVerdict) -> list[str]:
    """Its closure score, and the worse of its two openings."""
    if not (both := outline.scores[cycle.index : cycle.index + 2]):
        return []
    return [
        *([] if cycle.closure_db is None else [f"Closure {cycle.closure_db:.1f} dB ({CLOSURE_METHOD})"]),
        f"Fired {min(one.fired for one in both):.1%}, noise {max(one.noise for one in both):.0%}",
        f"Moved {max(one.motion for one in both):.0%}, sharp {min(one.sharpness for one in both):.1f}",
    ]


def _tinted(colour: str, alpha: int) -> QColor:
    (tint := QColor(colour)).setAlpha(alpha)
    return tint


class CycleTimeline(QWidget):
    """The thin lane is the whole take. The wide one has as many cycles as can be read, around the playhead."""

    sought = Signal(object)  # A time in µs, which may not fit Qt's int.

    def __init__(self, session: ReviewSession) -> None:
        super().__init__()
        self._session = session
        self.setFixedHeight(_OVERVIEW + _GAP + _RENDERED + _LINES * self.fontMetrics().lineSpacing() + 12)
        self._dragged: Span | None = None
        self._lanes, self._lanes_for = QPixmap(), object()

    def paintEvent(self, _: QPaintEvent) -> None:
        if not (player := self._session.player):
            return
        whole, shown = self._whole(player), self._shown(player)
        if (wanted := (player, shown, self.size(), self._session.labels, len(player.rendered))) != self._lanes_for:
            self._lanes, self._lanes_for = self._draw_lanes(player), wanted
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._lanes)
            painter.setPen(QPen(QColor(theme.colours.text), 2))
            for span, top, bottom in ((whole, 0, _OVERVIEW), (shown, _OVERVIEW + _GAP, self.height())):
                painter.drawLine(QPointF(x := self._x(span, player.t_us), top), QPointF(x, bottom))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if player := self._session.player:
            self._dragged = self._whole(player) if event.position().y() < _OVERVIEW + _GAP else self._shown(player)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._dragged:
            (start_us, end_us), share = self._dragged, min(max(event.position().x() / self.width(), 0), 1)
            self.sought.emit(min(start_us + round(share * (end_us - start_us)), end_us - 1_000_000 // FPS))

    def mouseReleaseEvent(self, _: QMouseEvent) -> None:
        self._dragged = None

    def _whole(self, player: Player) -> Span:
        return player.outline.keyframe_times[0], player.outline.end_us + 1

    def _page(self, player: Player) -> list[CycleVerdict]:
        count, cycles = max(self.width() // _MIN_CYCLE_WIDTH, 1), player.outline.cycles
        first = player.cycle // count * count
        return cycles[first : first + count]

    def _shown(self, player: Player) -> Span:
        page = self._page(player)
        return (player.outline.keyframe_times[page[0].index], page[-1].end_us) if page else self._whole(player)

    def _x(self, span: Span, t_us: int) -> float:
        return (t_us - span[0]) / max(span[1] - span[0], 1) * self.width()

    def _lane(self, span: Span, top: int, height: int) -> Callable[[int, int], QRectF]:
        def area(start_us: int, end_us: int) -> QRectF:
            left = self._x(span, start_us)
            return QRectF(left, top, max(self._x(span, end_us) - left, 1), height)

        return area

    def _draw_lanes(self, player: Player) -> QPixmap:
        outline, labels, colours = player.outline, self._session.labels, theme.colours
        whole, shown, top = self._whole(player), self._shown(player), _OVERVIEW + _GAP
        overview, cycles = self._lane(whole, 0, _OVERVIEW), self._lane(shown, top, self.height() - top - _RENDERED - 2)
        lanes = QPixmap(self.size() * self.devicePixelRatio())
        lanes.setDevicePixelRatio(self.devicePixelRatio())
        lanes.fill(QColor(colours.background))
        with QPainter(lanes) as painter:
            painter.setFont(self.font())
            for cycle in outline.cycles:
                area = overview(*self._session.selection.spans[cycle.index])
                painter.fillRect(area, _tinted(cycle_state(cycle, labels)[1], 170))
            for cycle in self._page(player):
                self._draw_cycle(painter, outline, cycle, cycles)
            if len(self._page(player)) < len(outline.cycles):
                painter.setPen(QColor(colours.text))
                painter.drawRect(overview(*shown).adjusted(0, 0, -1, 0))
            rendered = self._lane(whole, self.height() - _RENDERED, _RENDERED)
            for done, run in groupby(player.times, player.rendered.__contains__):
                times = list(run)
                if done:
                    painter.fillRect(rendered(times[0], times[-1] + 1_000_000 // FPS), QColor(colours.off))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colours.on))
            for marker in labels.markers:
                t_us = player.times[player.frame_at(marker.t_us)]
                painter.fillRect(overview(t_us, t_us).adjusted(-1, 0, 1, 0), QColor(colours.on))
                x = self._x(shown, t_us)
                painter.drawPolygon([QPointF(x - 7, _OVERVIEW + 1), QPointF(x + 7, _OVERVIEW + 1), QPointF(x, top + 3)])
        return lanes

    def _draw_cycle(
        self, painter: QPainter, outline: TakeOutline, cycle: CycleVerdict, lane: Callable[[int, int], QRectF]
    ) -> None:
        selection, colours = self._session.selection, theme.colours
        window, kept = selection.windows[cycle.index], selection.spans[cycle.index]
        state, colour = cycle_state(cycle, self._session.labels)
        painter.fillRect(lane(*kept), _tinted(colour, 60))
        for start_us, end_us in ((window[0], kept[0]), (kept[1], window[1])):
            if start_us < end_us:
                painter.fillRect(
                    lane(start_us, end_us), QBrush(_tinted(colours.faint, 110), Qt.BrushStyle.BDiagPattern)
                )
        for damage in cycle.damage:
            area = lane(damage.start_us, damage.end_us).adjusted(-1, 0, 1, 0)
            painter.fillRect(area.adjusted(0, area.height() - 6, 0, 0), QColor(colours.bad))
        trimmed = ", trimmed" * any(selection.trimmed(cycle.index))
        fault = [cycle.damage[0].reason] if cycle.damage else []
        lines = [f"{cycle.index}  {state}{trimmed}", *fault, *_scores(outline, cycle)]
        area, metrics = lane(window[0], cycle.end_us).adjusted(6, 3, -3, 0), self.fontMetrics()
        for place, line in enumerate(lines[:_LINES]):
            painter.setPen(QColor(colour if place <= len(fault) and colour != colours.faint else colours.text))
            line = metrics.elidedText(line, Qt.TextElideMode.ElideRight, int(area.width()))
            painter.drawText(area.adjusted(0, place * metrics.lineSpacing(), 0, 0), line)
