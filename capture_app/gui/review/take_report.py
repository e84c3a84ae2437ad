"""What became of the last take, or of the one being replayed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLabel, QWidget

from capture_app.acquisition.status import TakeStatus
from capture_app.core.capture_core import CaptureCore
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.fields import button, column, row
from capture_app.gui.widgets.pictures import film_strip
from capture_app.gui.widgets.theme import Text
from capture_app.schema.damage import CycleVerdict, closure_summary
from capture_app.schema.labels import Choice
from capture_app.schema.scores import CLOSURE_METHOD
from capture_app.schema.take import Verdict
from capture_app.storage.library import LibraryEntry

CHOSEN = {"undecided": "", "keep": "✓ Kept", "reject": "✗ Rejected"}

_MAX_CYCLES_LISTED = 3


def verdict_colour(verdict: Verdict) -> str:
    return theme.colours.bad if not verdict.good else theme.colours.warning if verdict.warnings else theme.colours.good


def _cycles_in_brief(cycles: list[CycleVerdict]) -> str:
    bad = [f"{cycle.index} ({cycle.damage[0].kind.replace('_', ' ')})" for cycle in cycles if not cycle.good]
    listed = ", ".join(bad[:_MAX_CYCLES_LISTED]) + ", …" * (len(bad) > _MAX_CYCLES_LISTED)
    counts = f"Good cycles: {len(cycles) - len(bad)} of {len(cycles)}." + f" Bad: {listed}" * bool(bad)
    closures = closure_summary([cycle.closure_db for cycle in cycles])
    return counts + f"\nClosure ({CLOSURE_METHOD}): {closures}" * bool(closures)


def _report(folder: Path, verdict: Verdict) -> tuple[str, str]:
    cycles = f"\n{_cycles_in_brief(verdict.cycles)}" if verdict.cycles else ""
    return f"{folder.name}\n{verdict}{cycles}", verdict_colour(verdict)


class ChoiceButtons(QWidget):
    def __init__(self, choose: Callable[[Choice], None], modifier: str = "") -> None:
        super().__init__()
        self._titles: dict[Choice, str] = {"keep": f"Keep ({modifier}K)", "reject": f"Reject ({modifier}X)"}
        self._buttons = {
            one: button(title, partial(choose, one), checkable=True) for one, title in self._titles.items()
        }
        row(*self._buttons.values(), on=self)

    def show_choice(self, chosen: Choice | None) -> None:
        for choice, control in self._buttons.items():
            control.setChecked(choice == chosen)
            control.setText(CHOSEN[choice] if choice == chosen else self._titles[choice])


class TakeReport(QWidget):
    replay_requested = Signal(Path)
    review_requested = Signal()

    def __init__(self, core: CaptureCore) -> None:
        super().__init__()
        self._core = core
        self.words, self._strip = Text(wrap=True), QLabel()
        self._choices = ChoiceButtons(self.choose)
        self.replay = button("Replay", self._replay)
        self.review = button("Review (V)", self.review_requested.emit, "Its full result")
        self._saved = column(
            row(self._strip, self.replay, grow=(self._strip,)), row(self._choices, self.review, grow=(self._choices,))
        )
        column(self.words, self._saved, on=self)
        self._last: TakeStatus | None = None
        self._shown: LibraryEntry | None = None
        self._refusal = ""

    @property
    def take(self) -> Path | None:
        return self._shown.folder if self._shown else None

    def refuse(self, reason: str) -> None:
        self._refusal, self._core.shot_progress.problem, self._core.library.problem = reason, "", ""

    def choose(self, choice: Choice) -> None:
        """Choosing the same again takes it back."""
        if take := self._shown:
            self._core.labels.choose([take.folder], choice)

    def refresh(self) -> None:
        core, link = self._core, self._core.link
        self._last = link.status.takes[-1] if link and link.status and link.status.takes else self._last
        folder = None if link and link.take else core.replaying or (self._last.folder if self._last else None)
        before, self._shown = self._shown, core.library.entry(folder) if folder else None
        self.words.show_text(*self._describe())
        self._saved.setVisible(self._shown is not None)
        if shown := self._shown:
            self._choices.show_choice(shown.labels.choice)
            if shown is not before:
                self._strip.setPixmap(
                    film_strip(shown.thumbnails, 36, self.width() - self.replay.sizeHint().width() - 8)
                )

    def _replay(self) -> None:
        if self._shown:
            self.replay_requested.emit(self._shown.folder)

    def _describe(self) -> tuple[str, str]:
        core, link, last, shown, colours = self._core, self._core.link, self._last, self._shown, theme.colours
        if problem := self._refusal or core.shot_progress.problem or core.library.problem:
            return problem, colours.bad
        if link and (take := link.take):
            wanted = f" of {take.cycles_wanted}" if take.cycles_wanted else ""
            state = "Ending on one more opening" if take.stopping else "Recording"
            return f"{state}. Cycles: {take.cycles}{wanted}, {take.written_bytes / 1e6:.0f} MB", colours.text
        if last and last.verdict and not core.replaying:
            return _report(last.folder, last.verdict)
        if (replay := core.replay) and replay.verdict:
            return _report(replay.source.path, replay.verdict)
        if shown and shown.take and shown.take.verdict:
            return _report(shown.folder, shown.take.verdict)
        if replay and (cycles := replay.cycle_verdicts):
            return _cycles_in_brief(cycles), colours.good if all(one.good for one in cycles) else colours.bad
        if not last or core.replaying:
            return "", colours.text
        if link and link.busy:
            return f"{last.folder.name}\nChecking…", colours.faint
        return f"{last.folder.name}\nCapture ended before this take was checked.", colours.bad
