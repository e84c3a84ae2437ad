"""The strip that says what the window is showing, and what the operator must know or do now."""

from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from capture_app.gui import theme
from capture_app.gui.theme import Text
from capture_app.preview.desk import Desk


def _describe(desk: Desk) -> tuple[str, str]:
    link = desk.link
    if desk.replaying:
        take, verdict = (desk.replay.source.take, desk.replay.verdict) if desk.replay else (None, None)
        notes = [" (simulated)" * take.camera.simulated, f"  {verdict or 'It was cut off.'}"] if take else []
        notes += (f"  {note}" for note in (desk.replay.source.file.notes if desk.replay else ()))
        return "".join([f"REPLAY  {desk.replaying.name}", *notes]), theme.colours.off
    if link and link.fault:
        return f"STOPPED  {link.fault}", theme.colours.bad
    if not (link and link.status):
        return "Connecting…", theme.colours.faint
    status, camera = link.status, link.status.camera
    if camera.simulated:
        words = "SIMULATED RIG  No camera is in use: these events come from a model."
    else:
        words = f"LIVE  {camera.model} {camera.serial}, {status.lens.model}."
    colour = theme.colours.warning if camera.simulated or status.warnings else theme.colours.good
    return "  ".join([words, *status.warnings, link.result, desk.routine.shelf.news]).strip(), colour


class Banner(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk
        self.label, self.cue = Text(wrap=True), Text()
        self.cue.setStyleSheet(
            "background: white; color: black; font-size: 26px; font-weight: bold; padding: 2px 14px;"
        )
        self.button = QPushButton()
        self.button.clicked.connect(lambda: desk.show_rig())
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.label, self.cue, self.button):
            layout.addWidget(widget, stretch=widget is self.label)

    def refresh(self) -> None:
        desk, link = self._desk, self._desk.link
        text, colour = _describe(desk)
        if text != self.label.text():
            self.label.setStyleSheet(
                f"background: {colour}; color: {theme.colours.background}; font-weight: bold; padding: 5px;"
            )
            self.label.setText(text)
        cue = link.status.cue if link and link.status and not link.fault else None
        self.cue.setText(cue or "")
        self.cue.setVisible(cue is not None)
        self.button.setText("Go live" if desk.replaying else "Reconnect")
        self.button.setVisible(bool(desk.replaying or (link and link.fault) or (desk.preview and desk.preview.failed)))
