"""The guided set-up: one step after another, each with its result."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QDialog, QHBoxLayout, QListWidget, QPlainTextEdit, QProgressBar, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.core.setup_steps import STEPS, Checks, Focus, SetupStep, StepState
from capture_app.gui.setup.region_picker import RegionPicker
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import button, column, row
from capture_app.gui.widgets.theme import Text

_MARKS = {StepState.WAITING: "○", StepState.RUNNING: "…", StepState.DONE: "✓", StepState.FAILED: "✗"}
_RESULT_HEIGHT = 84


class SetupGuide(QDialog):
    def __init__(self, parent: QWidget, core: CaptureCore) -> None:
        super().__init__(parent)
        self.setWindowTitle("Guided set-up")
        self._core, self.steps = core, [kind(core) for kind in STEPS]
        self.overview = QListWidget()
        self.overview.addItems([step.TITLE for step in self.steps])
        self.overview.setFixedWidth(150)
        self.overview.setSpacing(4)
        self.overview.setCurrentRow(0)
        self.overview.currentRowChanged.connect(self._refresh)
        self._guidance, self.picture, self._bar = Text(wrap=True), RegionPicker(), QProgressBar(textVisible=False)
        self.report = QPlainTextEdit(readOnly=True)  # Remedies hold commands, to be copied.
        self.start, self.skip = button("Start", self._start), button("Skip", self._skip)
        self.next = button("Next", self._next)
        close = button("Close", self.reject, "Rig ▸ Guided set-up opens it again")
        buttons = row(close, spacer := QWidget(), self.skip, self.start, self.next, grow=(spacer,))
        layout = QHBoxLayout(self)
        layout.addWidget(self.overview)
        page = column(self._guidance, self.picture, self._bar, self.report, buttons, grow=(self.picture, self.report))
        layout.addWidget(page, stretch=1)
        self.resize(900, 620)
        self._timer = QTimer(self, interval=100)
        self._timer.timeout.connect(self._refresh)
        self._timer.start()
        self.finished.connect(self._leave)
        self._refresh()

    @property
    def step(self) -> SetupStep:
        return self.steps[self.overview.currentRow()]

    def _start(self) -> None:
        if isinstance(self.step, Focus):
            self.step.region = self.picture.region
        self.step.start()
        self._refresh()

    def _skip(self) -> None:
        self.step.skip()
        self._next()

    def _next(self) -> None:
        if self.step is self.steps[-1]:
            self.accept()
        else:
            self.overview.setCurrentRow(self.overview.currentRow() + 1)

    def _leave(self) -> None:
        self._timer.stop()
        self.step.skip()
        self.deleteLater()

    def _refresh(self) -> None:
        step, snapshot = self.step, self._core.snapshot
        step.poll()
        running, ended = step.state is StepState.RUNNING, step.state in (StepState.DONE, StepState.FAILED)
        obstacle = "" if running else step.obstacle
        self._show_overview(running)
        self._guidance.show_text(step.GUIDANCE)
        live = snapshot.events if snapshot.live is None else snapshot.live
        picture, size = (live, snapshot.size) if step.picture is None else (step.picture, None)
        self.picture.show_picture(picture, isinstance(step, Focus), size)
        self.picture.setVisible(not isinstance(step, Checks))
        self.report.setMaximumHeight(self.height() if isinstance(step, Checks) else _RESULT_HEIGHT)
        if (text := step.message or obstacle) != self.report.toPlainText():
            self.report.setPlainText(text)
        self._bar.setMaximum(0 if running and step.share is None else 100)
        self._bar.setValue(100 if step.state is StepState.DONE else round(100 * (step.share or 0) * running))
        self.start.setText("Repeat" if ended else "Start")
        self.start.setEnabled(not (running or obstacle))
        self.skip.setEnabled(not ended)
        self.next.setText("Finish" if step is self.steps[-1] else "Next")
        self.next.setEnabled(ended)
        (self.next if step.state is StepState.DONE else self.start).setDefault(True)

    def _show_overview(self, running: bool) -> None:
        colours = {StepState.DONE: theme.colours.good, StepState.FAILED: theme.colours.bad}
        self.overview.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents, running)
        self.overview.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for index, step in enumerate(self.steps):
            item = self.overview.item(index)
            item.setText(f"{_MARKS.get(step.state, '–')}  {step.TITLE}")
            item.setForeground(QColor(colours.get(step.state, theme.colours.text)))
