"""Pause and seek, for a replay."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QProxyStyle, QPushButton, QSlider, QStyle, QWidget

from capture_app.core.preview.feeds import ReplayFeed
from capture_app.gui.widgets.fields import button, row
from capture_app.gui.widgets.theme import Text

SLOWINGS = (1, 2, 4, 10)


def speed_chooser() -> QComboBox:
    box = QComboBox()
    box.addItems([f"1/{divisor} speed" if divisor > 1 else "Real time" for divisor in SLOWINGS])
    return box


class _JumpOnClick(QProxyStyle):
    def styleHint(self, hint: QStyle.StyleHint, *context: object, **named: object) -> int:
        if hint == QStyle.StyleHint.SH_Slider_AbsoluteSetButtons:
            return Qt.MouseButton.LeftButton.value
        return super().styleHint(hint, *context, **named)  # type: ignore[arg-type]


class PlaybackControls(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._feed: ReplayFeed | None = None
        self.play = QPushButton()
        self.play.setMinimumWidth(130)
        self.play.clicked.connect(self.toggle)
        self.slider = QSlider(Qt.Orientation.Horizontal)  # In ms from the start.
        style = _JumpOnClick("Fusion")
        style.setParent(self.slider)
        self.slider.setStyle(style)
        self.slider.valueChanged.connect(self._seek)
        self._time = Text()
        self.speed = speed_chooser()
        self.speed.activated.connect(lambda index: self._feed and self._feed.set_speed(1 / SLOWINGS[index]))
        back, onward = (
            button("◀ Cycle", lambda: self.skip(False), "Page Up"),
            button("Cycle ▶", lambda: self.skip(True), "Page Down"),
        )
        row(self.play, back, onward, self.slider, self._time, self.speed, grow=(self.slider,), on=self)

    def toggle(self) -> None:
        if self._feed:
            self._feed.set_paused(not self._feed.paused)

    def skip(self, onward: bool) -> None:
        if self._feed:
            self._feed.skip_cycle(onward)

    def step(self, seconds: float) -> None:
        self.slider.setValue(self.slider.value() + round(1000 * seconds))

    def refresh(self, feed: ReplayFeed | None) -> None:
        self._feed = feed
        self.setVisible(feed is not None)
        if feed is None:
            return
        first_us, last_us = feed.index.first_t_us or 0, feed.index.last_t_us or 0
        elapsed_us = min((feed.position_us or first_us), last_us) - first_us
        self.speed.setCurrentIndex(SLOWINGS.index(round(1 / feed.speed)))
        self.play.setText("▶ Play (Space)" if feed.paused else "❚❚ Pause (Space)")
        self._time.show_text(f"{elapsed_us / 1e6:.2f} / {feed.seconds:.2f} s")
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(min((last_us - first_us) // 1000, 2**31 - 1))
            if not self.slider.isSliderDown():
                self.slider.setValue(min(elapsed_us // 1000, self.slider.maximum()))

    def _seek(self, ms: int) -> None:
        if self._feed:
            self._feed.seek((self._feed.index.first_t_us or 0) + 1000 * ms)
