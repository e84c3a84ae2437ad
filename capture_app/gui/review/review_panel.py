"""The verdicts and the labels of the take under review, and of the cycle at the playhead."""

from collections.abc import Callable

from PySide6.QtWidgets import QFrame, QVBoxLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.review.cycle_timeline import cycle_state
from capture_app.gui.review.label_fields import LabelFields
from capture_app.gui.review.take_report import ChoiceButtons, verdict_colour
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import TextField, button, column, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.labels import Choice, Marker


def _heading() -> Text:
    heading = Text(wrap=True)
    heading.setStyleSheet("font-weight: bold;")
    heading.setMinimumWidth(1)
    return heading


class ReviewPanel(QWidget):
    def __init__(self, core: CaptureCore, move: Callable[[int], None]) -> None:
        super().__init__()
        self._core, session = core, core.review
        self.title, self.verdict, self.fields = _heading(), Text(wrap=True), LabelFields(core)
        self._take_choices = ChoiceButtons(self.choose)
        self._moves = button("▲ Previous", lambda: move(-1), "Up"), button("▼ Next", lambda: move(1), "Down")
        self.cycle_title, self.cycle_words = _heading(), Text(wrap=True)
        self._cycle_choices = ChoiceButtons(session.choose_cycle, "Shift+")
        trims = row(
            button("Start (I)", lambda: session.trim("start_us"), "Trim the cycle: it starts with this frame"),
            button("End (O)", lambda: session.trim("end_us"), "Trim the cycle: it ends with this frame"),
            button("Whole (U)", session.clear_trim, "Clear the trim"),
        )
        self._cycle_part = column(self.cycle_title, self._cycle_choices, trims, self.cycle_words)
        self.marker_text = TextField("What happens at this marker")
        self.marker_text.entered.connect(self._name_marker)
        self._marker: Marker | None = None
        self.problem = Text(colour=theme.colours.bad, wrap=True)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (
            *(self.title, row(*self._moves), self._take_choices, *self.fields.widgets),
            *(QFrame(frameShape=QFrame.Shape.HLine), self._cycle_part, self.marker_text, self.problem),
            *(QFrame(frameShape=QFrame.Shape.HLine), self.verdict),
        ):
            layout.addWidget(widget)
        layout.addStretch()

    def choose(self, choice: Choice) -> None:
        if take := self._core.review.take:
            self._core.labels.choose([take], choice)

    def refresh(self) -> None:
        session = self._core.review
        take, labels, cycle = session.take, session.labels, session.cycle
        place = session.takes.index(take) if take else 0
        self.title.show_text(f"{take.name}  ({place + 1:,} of {len(session.takes):,})" if take else "No take")
        self._moves[0].setEnabled(place > 0)
        self._moves[1].setEnabled(place + 1 < len(session.takes))
        self.fields.show([take] if take else [])
        entry = self._core.library.entry(take) if take else None
        verdict = (session.player and session.player.outline.verdict) or (entry and entry.take and entry.take.verdict)
        self.verdict.show_text(f"The take: {verdict}" if verdict else "", verdict_colour(verdict) if verdict else None)
        self.problem.show_text(self._core.library.problem)
        self.problem.setVisible(bool(self.problem.text()))
        self._cycle_part.setEnabled(cycle is not None)
        state = cycle_state(cycle, labels)[0] if cycle else ""
        self.cycle_title.show_text(
            f"Cycle {cycle.index}: {state}" if cycle else "No whole cycle" * bool(session.player)
        )
        self.cycle_words.show_text(*self._describe(cycle) if cycle else ("", None))
        chosen = labels.choice, labels.cycle(cycle).choice if cycle else None
        for buttons, now in zip((self._take_choices, self._cycle_choices), chosen, strict=True):
            buttons.show_choice(now)
        if not (self.marker_text.hasFocus() or self.marker_text.isModified()):
            self._marker = session.marker if session.player and not session.player.playing else None
            self.marker_text.setVisible(self._marker is not None)
            self.marker_text.show_text(self._marker.text if self._marker else "")

    def _describe(self, cycle: CycleVerdict) -> tuple[str, str]:
        session = self._core.review
        if not cycle.good:
            return f"It is never published: {cycle.reasons}.", theme.colours.bad
        scores = session.player.outline.scores[cycle.index : cycle.index + 2] if session.player else []
        advice = max((one.advice() for one in scores), key=len, default=[])
        return " ".join(advice), theme.colours.warning

    def _name_marker(self, text: str) -> None:
        if (take := self._core.review.take) and self._marker:
            self._core.labels.replace_marker(take, self._marker, Marker(t_us=self._marker.t_us, text=text.strip()))
