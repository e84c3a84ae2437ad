"""The takes so far, and what can be made of them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QLabel, QWidget

from capture_app.common.wording import counted
from capture_app.core.capture_core import CaptureCore
from capture_app.export.formats import EXPORTS
from capture_app.gui.review.filter_bar import FilterBar
from capture_app.gui.review.jobs import JobQueue
from capture_app.gui.review.label_fields import LabelFields
from capture_app.gui.review.publish_dialog import PublishDialog
from capture_app.gui.review.take_table import TakeTable, verdict_text
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_path, confirm
from capture_app.gui.widgets.fields import button, column, row
from capture_app.gui.widgets.pictures import film_strip
from capture_app.gui.widgets.theme import Text
from capture_app.schema.labels import Choice
from capture_app.storage.library import LibraryEntry

_STRIP_HEIGHT = 64
_PRODUCTS = {  # The command, the ending of one take's output, and the options.
    "Video": ("reconstruct", ".mp4", "--video"),
    "Frames, and HDR keyframes": ("reconstruct", "_frames", "--hdr"),
    "Video, by the training-free fit": ("reconstruct", "_fit.mp4", "--video", "--mode", "fit"),
    **{one.title: ("export", one.suffix or f"_{name}", "--format", name) for name, one in EXPORTS.items()},
}


class LibraryPage(QWidget):
    replay_requested = Signal(Path)
    review_requested = Signal()

    def __init__(self, core: CaptureCore, jobs: JobQueue) -> None:
        super().__init__()
        self._core, self.jobs = core, jobs
        self._listed: list[LibraryEntry] | None = None
        self.filters, self.table, self.fields = FilterBar(), TakeTable(), LabelFields(core)
        self.filters.changed.connect(self._show_takes)
        self.table.selection_changed.connect(self._show_selected)
        self.table.activated.connect(self.review_requested)
        for field in (self.filters.search, self.fields.scene, self.fields.tags, self.fields.notes):
            field.returnPressed.connect(self.table.setFocus)
        self.setFocusProxy(self.table)
        self.summary, self._details, self._strip = Text(wrap=True), Text(wrap=True), QLabel()
        self._strip.setFixedHeight(_STRIP_HEIGHT)
        self.product = QComboBox()
        self.product.addItems(list(_PRODUCTS))
        self.replay = button("Replay", self._replay, "The live picture, as it was")
        self._actions = row(
            button("Review (Enter)", self.review_requested.emit, "The full result"),
            self.replay,
            button("Keep (K)", lambda: self.choose("keep")),
            button("Reject (X)", lambda: self.choose("reject")),
            button("Trash… (Del)", self.ask_to_trash),
        )
        self._make_some = button("Make for the selected…", lambda: self._ask(self.make_selected))
        self._make_all = button("Make for all but the rejected…", lambda: self._ask(self.make_all), "With a manifest")
        self.publish_button = button("Publish…", self.ask_to_publish, "The kept takes, as one data set")
        details = row(self._strip, self._details, grow=(self._details,))
        labels = row(self._actions, *self.fields.widgets, grow=self.fields.widgets)
        make = self.product, self._make_some, self._make_all, self.publish_button
        products = row(self.summary, *make, grow=(self.summary,))
        column(self.filters, self.table, details, labels, products, jobs, grow=(self.table,), on=self)
        self.setContentsMargins(6, 0, 0, 0)
        self._show_selected()

    @property
    def selected(self) -> list[LibraryEntry]:
        return self.table.selected

    def choose(self, choice: Choice) -> None:
        if takes := [entry.folder for entry in self.selected]:
            self._core.labels.choose(takes, choice)
            self.refresh()

    def ask_to_trash(self) -> None:
        takes, link = [entry.folder for entry in self.selected], self._core.link
        unfinished = [take.folder for take in link.status.takes if not take.verdict] if link and link.status else []
        if busy := [take.name for take in takes if take in unfinished and link and link.busy]:
            self._core.library.problem = f"{busy[0]} is still being recorded or checked."
        elif takes:
            kept = sum(entry.labels.choice == "keep" for entry in self.selected)
            which = takes[0].name if len(takes) == 1 else f"{len(takes):,} takes"
            question = f"Move {which} to the system's trash?" + f" Marked as kept: {kept:,}." * bool(kept)
            confirm(self, question, "&Move to the trash", "Cancel", lambda: self._core.labels.trash(takes))

    def ask_to_publish(self) -> None:
        PublishDialog(self, self._core, self.jobs).open()

    def make_selected(self, out: Path) -> None:
        command, ending, *options = _PRODUCTS[title := self.product.currentText()]
        self._core.library.flush()
        for name, folder in ((entry.folder.name, entry.folder.absolute()) for entry in self.selected):
            self.jobs.add(f"{title}, {name}", command, folder, "--out", out / f"{name}{ending}", *options)

    def make_all(self, out: Path) -> None:
        command, ending, *options = _PRODUCTS[title := self.product.currentText()]
        folder = self._core.folder.absolute()
        self._core.library.flush()
        self.jobs.add(title, command, folder, "--out", out / (folder.name + ending.replace(".", "_")), *options)

    def refresh(self) -> None:
        library = self._core.library
        if library.takes is not self._listed:
            self._listed = library.takes
            self.filters.offer(self._listed or [])
            self._show_takes()
        problem = library.problem or self._core.shot_progress.problem
        self.summary.show_text(problem or self._counts(), theme.colours.bad if problem else theme.colours.text)
        self._make_all.setEnabled(bool(self._listed))

    def _counts(self) -> str:
        takes, shown = self._listed or [], len(self.table.takes)
        kept, undecided = (sum(entry.labels.choice == choice for entry in takes) for choice in ("keep", "undecided"))
        some = f"Showing {shown:,} of " * (shown != len(takes))
        reading = "" if self._core.library.complete else "Reading… "
        counts = f"{counted(len(takes), 'take')}: {kept:,} kept, {undecided:,} undecided"
        return f"{reading}{some}{counts}, in {self._core.folder}"

    def _show_takes(self) -> None:
        self.table.show_takes(self.filters.filter.apply(self._listed or []))

    def _ask(self, then: Callable[[Path], None]) -> None:
        ask_path(self, "Where to put the result", then, start=self._core.folder.parent)

    def _replay(self) -> None:
        if selected := self.selected:
            self.replay_requested.emit(selected[0].folder)

    def _show_selected(self) -> None:
        selected = self.selected
        entry = selected[0] if len(selected) == 1 else None
        for widget in (self._actions, self._make_some):
            widget.setEnabled(bool(selected))
        self._strip.setPixmap(film_strip(entry.thumbnails if entry else (), _STRIP_HEIGHT, self.width() // 2))
        many = f"{len(selected):,} takes are selected." * bool(selected)
        self._details.show_text(verdict_text(entry) if entry else many, theme.colours.text)
        self.fields.show([one.folder for one in selected])
