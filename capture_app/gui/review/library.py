"""The takes so far, and what can be made of them."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPixmap
from PySide6.QtWidgets import QComboBox, QHeaderView, QLabel, QScrollArea, QTableView, QVBoxLayout, QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.review.jobs import JobQueue
from capture_app.gui.review.take_report import CHOSEN, verdict_colour
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_path
from capture_app.gui.widgets.fields import TextField, button, row
from capture_app.gui.widgets.pictures import film_strip
from capture_app.gui.widgets.theme import Text
from capture_app.schema.labels import Choice, split_tags
from capture_app.storage.library import LibraryEntry

Index = QModelIndex | QPersistentModelIndex

_THUMBNAIL = QSize(80, 45)
_PRODUCTS = {  # The command, the ending of one take's output, and the options.
    "Video": ("reconstruct", ".mp4", "--video"),
    "Frames, and HDR keyframes": ("reconstruct", "_frames", "--hdr"),
    "Video, by the training-free fit": ("reconstruct", "_fit.mp4", "--video", "--mode", "fit"),
    "AMED data set": ("export", "_amed", "--format", "amed"),
    "HQF .h5 data set": ("export", ".h5", "--format", "h5"),
    "Events as E2VID's text": ("export", ".txt", "--format", "e2vid"),
}


def _verdict(item: LibraryEntry) -> str:
    return item.problem or str((item.take and item.take.verdict) or "No verdict yet.")


def _length(item: LibraryEntry) -> str:
    verdict = item.take and item.take.verdict
    cycles = f"Cycles: {max(len(verdict.openings) - 1, 0)}, {verdict.seconds:.1f} s\n" if verdict else ""
    return f"{cycles}{item.size_bytes / 1e6:,.0f} MB"


_COLUMNS: dict[str, tuple[int, Callable[[LibraryEntry], str]]] = {
    "Take": (290, lambda item: item.folder.name + (f"\n{item.take.started:%Y-%m-%d %H:%M}" if item.take else "")),
    "Length": (130, _length),
    "Choice": (90, lambda item: CHOSEN[item.labels.choice]),
    "Tags and notes": (260, lambda item: "\n".join(filter(None, [", ".join(item.labels.tags), item.labels.notes]))),
    "Verdict": (200, _verdict),
}


class _Takes(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.takes: list[LibraryEntry] = []

    def replace(self, takes: list[LibraryEntry]) -> None:
        self.beginResetModel()
        self.takes = takes
        self.endResetModel()

    def rowCount(self, _: Index | None = None) -> int:
        return len(self.takes)

    def columnCount(self, _: Index | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        titled = orientation is Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return list(_COLUMNS)[section] if titled else None

    def data(self, index: Index, role: int = 0) -> object:
        item, title = self.takes[index.row()], list(_COLUMNS)[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return _COLUMNS[title][1](item)
        if role == Qt.ItemDataRole.DecorationRole and title == "Take" and item.thumbnails:
            smooth = Qt.TransformationMode.SmoothTransformation
            return QPixmap(str(item.thumbnails[0])).scaled(_THUMBNAIL, Qt.AspectRatioMode.KeepAspectRatio, smooth)
        if role == Qt.ItemDataRole.ForegroundRole and title == "Verdict" and item.take and item.take.verdict:
            return QColor(verdict_colour(item.take.verdict))
        return None


class LibraryPage(QWidget):
    replay_requested = Signal(Path)

    def __init__(self, core: CaptureCore, jobs: JobQueue) -> None:
        super().__init__()
        self._core, self.jobs, self._model = core, jobs, _Takes()
        self.table = QTableView(showGrid=False)
        self.table.setTabKeyNavigation(False)
        self.table.setModel(self._model)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(_THUMBNAIL.height() + 6)
        self.table.horizontalHeader().setSectionResizeMode(len(_COLUMNS) - 1, QHeaderView.ResizeMode.Stretch)
        self.table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        for place, (width, _) in enumerate(_COLUMNS.values()):
            self.table.setColumnWidth(place, width)
        self.table.selectionModel().selectionChanged.connect(self._show_selected)
        self.table.doubleClicked.connect(self._replay)
        self._summary, self._details, self._strip = Text(wrap=True), Text(wrap=True), QLabel()
        strip = QScrollArea(widgetResizable=True)
        strip.setWidget(self._strip)
        strip.setFixedHeight(112)
        self.tags, self.notes = TextField("Tags"), TextField("Notes")
        self.tags.editingFinished.connect(lambda: self._edited(self.tags, tags=split_tags(self.tags.text())))
        self.notes.editingFinished.connect(lambda: self._edited(self.notes, notes=self.notes.text()))
        self._editing: Path | None = None
        self.product = QComboBox()
        self.product.addItems(list(_PRODUCTS))
        choices = button("Keep (K)", lambda: self.choose("keep")), button("Reject (X)", lambda: self.choose("reject"))
        self._for_selected = row(button("Replay", self._replay), *choices, self.tags, self.notes, grow=(self.notes,))
        self._make_some = button("Make for the selected…", lambda: self._ask(self.make_selected))
        self._make_all = button("Make for all but the rejected…", lambda: self._ask(self.make_all), "With a manifest")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 0, 0, 0)
        for widget in (
            row(self._summary, self.product, self._make_some, self._make_all, grow=(self._summary,)),
            *(self.table, strip, self._details, self._for_selected, jobs),
        ):
            layout.addWidget(widget, stretch=widget is self.table)
        self._show_selected()

    @property
    def selected(self) -> list[LibraryEntry]:
        return [self._model.takes[index.row()] for index in self.table.selectionModel().selectedRows()]

    def choose(self, choice: Choice) -> None:
        again = all(item.labels.choice == choice for item in self.selected)
        for item in self.selected:
            self._core.shot_progress.relabel(item.folder, choice="undecided" if again else choice)

    def make_selected(self, out: Path) -> None:
        command, ending, *options = _PRODUCTS[title := self.product.currentText()]
        for name, folder in ((item.folder.name, item.folder.absolute()) for item in self.selected):
            self.jobs.add(f"{title}, {name}", command, folder, "--out", out / f"{name}{ending}", *options)

    def make_all(self, out: Path) -> None:
        command, ending, *options = _PRODUCTS[title := self.product.currentText()]
        folder = self._core.folder.absolute()
        self.jobs.add(title, command, folder, "--out", out / (folder.name + ending.replace(".", "_")), *options)

    def refresh(self) -> None:
        takes = self._core.shot_progress.library.takes or []
        usable = sum(item.usable for item in takes)
        summary = f"{len(takes)} take{'s' * (len(takes) != 1)}, {usable} usable, in {self._core.folder}"
        self._summary.show_text(self._core.shot_progress.problem or summary)
        self._make_all.setEnabled(bool(takes))
        if (
            takes is self._model.takes
            or not (takes or self._model.takes)
            or self.tags.hasFocus()
            or self.notes.hasFocus()
        ):
            return
        chosen = {item.folder for item in self.selected} or {item.folder for item in takes[:1]}
        scrolled = self.table.verticalScrollBar().value()
        self._model.replace(takes)
        selection = self.table.selectionModel()
        for index in (self._model.index(place, 0) for place, item in enumerate(takes) if item.folder in chosen):
            selection.setCurrentIndex(index, selection.SelectionFlag.Select | selection.SelectionFlag.Rows)
        self.table.verticalScrollBar().setValue(scrolled)
        self._show_selected()

    def _ask(self, then: Callable[[Path], None]) -> None:
        ask_path(self, "Where to put the result", then, start=self._core.folder.parent)

    def _replay(self) -> None:
        if self.selected:
            self.replay_requested.emit(self.selected[0].folder)

    def _edited(self, field: TextField, **changes: object) -> None:
        if self._editing and field.isModified():
            field.setModified(False)
            self._core.shot_progress.relabel(self._editing, **changes)

    def _show_selected(self) -> None:
        selected = self.selected
        item = selected[0] if len(selected) == 1 else None
        for widget in (self._for_selected, self._make_some):
            widget.setEnabled(bool(selected))
        self._editing = item.folder if item else None
        self._strip.setPixmap(film_strip(item.thumbnails if item else (), 90))
        self._details.show_text(_verdict(item) if item else "", theme.colours.text)
        for field, text in (
            (self.tags, item and ", ".join(item.labels.tags)),
            (self.notes, item and item.labels.notes),
        ):
            field.setEnabled(item is not None)
            field.setText(text or "")
