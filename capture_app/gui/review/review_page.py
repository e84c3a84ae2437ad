"""Plays a take's full result, beside its events or its keyframes."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.core.review.player import Player
from capture_app.gui.review.cycle_timeline import CycleTimeline
from capture_app.gui.review.playback import SLOWINGS, speed_chooser
from capture_app.gui.review.review_panel import ReviewPanel
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import TextField, button, column, row, scrolling
from capture_app.gui.widgets.picture_view import EVENT_COLOURS, EVENT_LEGEND, PictureView
from capture_app.gui.widgets.theme import Text
from capture_app.schema.labels import Choice

BESIDE = ("The result alone", "Beside the events", "Beside the keyframe before", "Beside the keyframe after")
_ALONE, _EVENTS, _BEFORE, _AFTER = range(4)


class ReviewPage(QWidget):
    moved = Signal(Path)  # To another take.

    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._session = session = core.review
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.result, self.side = PictureView(), PictureView()
        self.side.follow(self.result)
        self.beside, self.speed = QComboBox(), speed_chooser()
        self.beside.addItems(BESIDE)
        self.speed.activated.connect(lambda index: self.act(lambda one: setattr(one, "speed", 1 / SLOWINGS[index])))
        for box in (self.beside, self.speed):
            box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.caption, self.position, self.progress = Text(), Text(), Text(colour=theme.colours.faint)
        self.caption.setMinimumWidth(1)
        self.timeline, self.panel = CycleTimeline(session), ReviewPanel(core, self.move_on)
        self.timeline.sought.connect(self._scrub)
        self.play = button("", lambda: self.act(Player.toggle))
        self.play.setMinimumWidth(130)
        self.loop = button("Loop cycle (C)", self.toggle_loop, checkable=True)
        steps = [
            button("◀◀", lambda: self.skip(-1), "The previous cycle (Page Up)"),
            button("◀", lambda: self.step(-1), "One frame back (Left)"),
            button("▶", lambda: self.step(1), "One frame on (Right)"),
            button("▶▶", lambda: self.skip(1), "The next cycle (Page Down)"),
        ]
        for step in steps:
            step.setFixedWidth(38)
        marker = button("Marker (M)", session.toggle_marker, "Sets or removes one. [ and ] go to the next")
        header = row(self.beside, self.caption, self.progress, button("Fit", self.result.fit), grow=(self.caption,))
        pictures = row(self.result, self.side, grow=(self.result, self.side))
        transport = row(self.play, *steps, self.loop, marker, self.position, self.speed, grow=(self.position,))
        right = scrolling(self.panel)
        right.setFixedWidth(290)
        left = column(header, pictures, transport, self.timeline, grow=(pictures,))
        row(left, right, grow=(left,), on=self).setContentsMargins(6, 0, 0, 0)
        self._shown: dict[PictureView, np.ndarray | None] = {}
        self._drawn: object = None

    def act(self, action: Callable[[Player], object]) -> None:
        if player := self._session.player:
            action(player)
            self.refresh_pictures()

    def step(self, frames: int) -> None:
        self.act(lambda player: player.step(frames))

    def skip(self, cycles: int) -> None:
        self.act(lambda player: player.go_to_cycle(player.cycle + cycles))

    def toggle_loop(self) -> None:
        self.act(lambda player: setattr(player, "looping", not player.looping))

    def choose(self, choice: Choice) -> None:
        self.panel.choose(choice)

    def move_on(self, step: int) -> None:
        fields: Iterable[TextField] = self.findChildren(TextField)
        for field in fields:
            field.commit()
            field.clearFocus()
        if self._session.move(step):
            self.moved.emit(self._session.take)
            self.refresh()

    def refresh_pictures(self) -> None:
        player, beside = self._session.player, self.beside.currentIndex()
        state = player, player and player.frame, beside
        if state == self._drawn:
            return
        self._drawn = state
        self.side.setVisible(beside != _ALONE)
        self._show(self.result, player.picture("full") if player else None, None)
        if beside != _ALONE:
            side = player.picture("events" if beside == _EVENTS else "keyframe", beside == _AFTER) if player else None
            self._show(self.side, side, EVENT_COLOURS if beside == _EVENTS else None)
        self.position.show_text(
            f"{player.t_us / 1e6:.3f} s, frame {player.frame + 1:,} of {len(player.times):,}" if player else ""
        )
        self.caption.show_text(*self._describe_frame())
        self.timeline.update()

    def refresh(self) -> None:
        player, self._drawn = self._session.player, None
        self.refresh_pictures()
        self.panel.refresh()
        self.play.setText("❚❚ Pause (Space)" if player and player.playing else "▶ Play (Space)")
        self.loop.setChecked(bool(player and player.looping))
        self.loop.setText("✓ Looping (C)" if self.loop.isChecked() else "Loop cycle (C)")
        self.speed.setCurrentIndex(SLOWINGS.index(round(1 / player.speed)) if player else self.speed.currentIndex())
        share = len(player.rendered) / len(player.times) if player else 1
        self.progress.show_text(f"{int(100 * share)}% rendered" * (share < 1))

    def _scrub(self, t_us: int) -> None:
        self.act(lambda player: player.step(player.frame_at(t_us) - player.frame))

    def _show(self, view: PictureView, picture: np.ndarray | None, lut: np.ndarray | None) -> None:
        if picture is None:
            view.show_message(self._session.message if view is self.result else "")
        elif picture is not self._shown.get(view):
            view.show_picture(picture, lut)
        self._shown[view] = picture

    def _describe_frame(self) -> tuple[str, str]:
        session, colours = self._session, theme.colours
        if (player := session.player) and (cycle := session.cycle):
            (start_us, end_us), window = session.selection.spans[cycle.index], session.selection.windows[cycle.index]
            if not cycle.good:
                return f"Bad cycle: {cycle.damage[0].reason}", colours.bad
            if player.t_us >= window[1]:
                return "Blind time: this frame is interpolated", colours.warning
            if not start_us <= player.t_us < end_us:
                return "Trimmed away", colours.warning
            if (marker := session.marker) and marker.text:
                return marker.text, colours.on
        return EVENT_LEGEND * (self.beside.currentIndex() == _EVENTS), colours.faint
