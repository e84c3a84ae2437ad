"""The strip that says what the window is showing, and what the operator must know or do now."""

from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.theme import Text


def _describe(core: CaptureCore) -> tuple[str, str]:
    link = core.link
    if core.review.watched and core.review.take and not (link and (link.fault or link.take)):
        entry = core.library.entry(core.review.take)
        simulated = " (simulated)" * bool(entry and entry.take and entry.take.camera.simulated)
        return f"REVIEW  {core.review.take.name}{simulated}", theme.colours.off
    if core.replaying:
        take, verdict = (core.replay.source.take, core.replay.verdict) if core.replay else (None, None)
        notes = [" (simulated)" * take.camera.simulated, f"  {verdict or 'It was cut off.'}"] if take else []
        notes += (f"  {note}" for note in (core.replay.source.file.notes if core.replay else ()))
        return "".join([f"REPLAY  {core.replaying.name}", *notes]), theme.colours.off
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
    return "  ".join([words, *status.warnings, link.result, core.library.news]).strip(), colour


class Banner(QWidget):
    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._core = core
        self.label, self.cue = Text(wrap=True), Text()
        self.cue.setStyleSheet(
            "background: white; color: black; font-size: 26px; font-weight: bold; padding: 2px 14px;"
        )
        self.gpu = Text()
        self.gpu.setText("GPU UNUSED  Run doctor")
        self.gpu.setStyleSheet(
            f"background: {theme.colours.bad}; color: {theme.colours.background}; font-weight: bold; padding: 5px;"
        )
        self.button = QPushButton()
        self.button.clicked.connect(lambda: core.show_rig())
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.label, self.gpu, self.cue, self.button):
            layout.addWidget(widget, stretch=widget is self.label)

    def refresh(self) -> None:
        core, link = self._core, self._core.link
        text, colour = _describe(core)
        if text != self.label.text():
            self.label.setStyleSheet(
                f"background: {colour}; color: {theme.colours.background}; font-weight: bold; padding: 5px;"
            )
            self.label.setText(text)
        self.gpu.setVisible(core.snapshot.gpu_unused)
        self.gpu.setToolTip(core.snapshot.provider_note)
        cue = link.status.cue if link and link.status and not link.fault else None
        self.cue.setText(cue or "")
        self.cue.setVisible(cue is not None)
        self.button.setText("Go live" if core.replaying else "Reconnect")
        replaying = core.replaying and not core.review.watched
        self.button.setVisible(bool(replaying or (link and link.fault) or (core.preview and core.preview.failed)))
