"""The state of the take, large enough to read from beside the camera."""

import math
from typing import NamedTuple

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from capture_app.acquisition.status import CaptureStatus, TakeStatus
from capture_app.analysis.segmentation.flicker import TOO_MUCH_FLICKER, Flicker
from capture_app.core.capture_core import CaptureCore
from capture_app.core.take_monitor import TakeMonitor
from capture_app.gui.widgets import sounds, theme

_TICKS = 3
_SOON = 1.0  # Seconds before a closing, from which the scene should be still.
_WRAPPED = Qt.AlignmentFlag.AlignCenter.value | Qt.TextFlag.TextWordWrap.value


class Tile(NamedTuple):
    large: str
    small: str
    colour: str | None = None  # Fills the tile.


def _sentence(phrase: str) -> str:
    return phrase[:1].upper() + phrase[1:]


def _count(take: TakeStatus, monitor: TakeMonitor | None) -> Tile:
    if take.good_cycles_wanted:
        return Tile(f"{monitor.good if monitor else 0} / {take.good_cycles_wanted}", f"good cycles, of {take.cycles}")
    return Tile(str(take.cycles) + f" / {take.cycles_wanted}" * bool(take.cycles_wanted), "cycles done")


def _closing(take: TakeStatus, status: CaptureStatus) -> Tile:
    if take.last_hold:
        return Tile("–", "the take is ending")
    if not 0 < status.until_closing < math.inf:
        return Tile("Blind", "the iris is moving", theme.colours.off)
    colour = theme.colours.warning if status.until_closing < _SOON else None
    return Tile(f"{status.until_closing:.1f}", "s until the closing", colour)


def _live_verdict(monitor: TakeMonitor | None, flicker: Flicker | None) -> Tile:
    if monitor and monitor.problem:
        return Tile("✗", monitor.problem, theme.colours.bad)
    if monitor and monitor.fault:
        return Tile(f"✗ Cycle {len(monitor.cycles)} is bad", _sentence(monitor.fault), theme.colours.bad)
    if flicker and flicker.advice == TOO_MUCH_FLICKER:
        return Tile("✗ Flicker", "The light flickers with the mains", theme.colours.bad)
    if not (monitor and monitor.cycles):
        return Tile("● Recording", "No cycle has been checked yet")
    if not (last := monitor.cycles[-1]).good:
        return Tile(f"✗ Cycle {last.index} was bad", _sentence(last.damage[0].reason), theme.colours.bad)
    bad = len(monitor.cycles) - monitor.good
    return Tile(f"✓ Cycle {last.index}", f"Bad so far: {bad}" if bad else "All good so far")


def _outcome(take: TakeStatus, monitor: TakeMonitor | None) -> list[Tile]:
    if not (verdict := take.verdict):
        return [_count(take, monitor), Tile("Checking…", take.folder.name)]
    good = Tile(f"{len(verdict.cycles) - len(verdict.bad_cycles)} / {len(verdict.cycles)}", "cycles are good")
    if verdict.good:
        return [good, Tile("✓ Good", take.folder.name, theme.colours.good)]
    return [good, Tile("✗ Reshoot", (monitor and monitor.problem) or verdict.faults[0], theme.colours.bad)]


class TakeDisplay(QWidget):
    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._core = core
        self.tiles = [Tile("", "A take's cycles are counted and judged here.")]
        self._heard: set[object] | None = None

    def refresh(self) -> None:
        core, link = self._core, self._core.link
        status, countdown = link.status if link and not link.lost else None, core.recording.countdown
        take = status.takes[-1] if status and status.takes else None
        monitor = link.monitor if link else None
        monitor = monitor if monitor and take and monitor.folder == take.folder else None
        cues: dict[object, sounds.Sound] = {}
        if countdown is not None:
            tiles = [Tile(str(math.ceil(countdown)), "seconds until the take starts. R calls it off.")]
            cues |= {math.ceil(countdown): "tick"} if countdown <= _TICKS else {}
        elif link and link.lost:
            tiles, cues = [Tile("✗ Stopped", link.message, theme.colours.bad)], {"lost": "bad"}
        elif status and take and take.recording:
            tiles = [_count(take, monitor), _closing(take, status), _live_verdict(monitor, core.snapshot.flicker)]
            cues = {"start": "start"}
            if monitor:
                bad = [cycle.index for cycle in monitor.cycles if not cycle.good]
                cues |= {("bad", index): "bad" for index in bad + [len(monitor.cycles)] * bool(monitor.fault)}
        elif take:
            tiles = _outcome(take, monitor)
            cues |= {take.folder: "good" if take.verdict.good else "bad"} if take.verdict else {}
        else:
            tiles = self.tiles
        self._sound(cues, keep=bool(take and countdown is not None))
        if tiles != self.tiles:
            self.tiles = tiles
            self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        shares = [1] * (len(self.tiles) - 1) + [2]
        with QPainter(self) as painter:
            for place, tile in enumerate(self.tiles):
                left, width = (self.width() * share // sum(shares) for share in (place, shares[place]))
                area = QRect(left, 0, width, self.height()).adjusted(2, 2, -2, -2)
                painter.fillRect(area, QColor(tile.colour or theme.colours.background))
                painter.setPen(QColor(theme.colours.background if tile.colour else theme.colours.text))
                split = area.height() * 2 // 3
                self._write(painter, tile.large, area.adjusted(6, 0, -6, split - area.height()), 0.8, bold=True)
                self._write(painter, tile.small, area.adjusted(6, split, -6, 0), 0.4, bold=False)

    def _sound(self, cues: dict[object, sounds.Sound], keep: bool) -> None:
        """Each cue sounds once. With `keep`, the last take's are remembered through a delay that may be called off."""
        fresh = [sound for key, sound in cues.items() if self._heard is not None and key not in self._heard]
        self._heard = {*cues, *(key for key in self._heard or () if keep and not isinstance(key, int))}
        if fresh and self._core.settings.sounds:
            sounds.play(fresh[-1])

    def _write(self, painter: QPainter, text: str, area: QRect, height: float, bold: bool) -> None:
        font, size = painter.font(), max(round(area.height() * height), 9)
        font.setBold(bold)
        while True:
            font.setPixelSize(size)
            needed = QFontMetrics(font).boundingRect(area, _WRAPPED, text)
            if size <= 9 or (needed.width() <= area.width() and needed.height() <= area.height()):
                break
            size = size * 9 // 10
        painter.setFont(font)
        painter.drawText(area, _WRAPPED, text)
