"""The library's takes as a table."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QModelIndex,
    QPersistentModelIndex,
    QSignalBlocker,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QTableView

from capture_app.common.wording import counted
from capture_app.core.take_filter import SortKey, sort_takes
from capture_app.gui.review.take_report import CHOSEN, verdict_colour
from capture_app.gui.widgets import theme
from capture_app.storage.library import LibraryEntry

Index = QModelIndex | QPersistentModelIndex

_THUMBNAIL = QSize(80, 45)


def verdict_text(entry: LibraryEntry) -> str:
    if entry.resized:
        return "Damaged: its events have changed since its verdict. Replay it to check its cycles."
    return entry.problem or str((entry.take and entry.take.verdict) or "No verdict yet.")


def _length(entry: LibraryEntry) -> str:
    verdict = entry.take and entry.take.verdict
    count = len(verdict.cycles) or max(len(verdict.openings) - 1, 0) if verdict else 0
    cycles = f"{counted(count, 'cycle')}, {verdict.seconds:.1f} s\n" if verdict else ""
    return f"{cycles}{entry.size_bytes / 1e6:,.0f} MB"


def _choice(entry: LibraryEntry) -> str:
    cycles = entry.take.verdict.cycles if entry.take and entry.take.verdict else []
    kept = sum(map(entry.labels.keeps, cycles))
    kept_cycles = f"Cycles: {kept} of {len(cycles)}" if kept or (cycles and entry.labels.choice == "keep") else ""
    return "\n".join(filter(None, [CHOSEN[entry.labels.choice], kept_cycles]))


def _tags_and_notes(entry: LibraryEntry) -> str:
    return "\n".join(filter(None, [", ".join(entry.labels.tags), entry.labels.notes]))


class _Column(NamedTuple):
    title: str
    width: int
    key: SortKey
    text: Callable[[LibraryEntry], str]


_COLUMNS = (
    _Column("Take", 240, "name", lambda entry: entry.folder.name),
    _Column("Scene", 130, "scene", lambda entry: entry.labels.scene),
    _Column("Date", 95, "date", lambda entry: entry.take.started.strftime("%Y-%m-%d\n%H:%M:%S") if entry.take else ""),
    _Column("Length", 125, "length", _length),
    _Column("Choice", 115, "choice", _choice),
    _Column("Tags and notes", 220, "tags", _tags_and_notes),
    _Column("Verdict", 200, "verdict", verdict_text),
)
_DATE = 2


@lru_cache(256)
def _thumbnail(path: Path, _started: object) -> QImage:
    """A new take may get the name of one that went to the trash."""
    smooth = Qt.TransformationMode.SmoothTransformation
    return QImage(str(path)).scaled(_THUMBNAIL, Qt.AspectRatioMode.KeepAspectRatio, smooth)


class _Takes(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.takes: list[LibraryEntry] = []

    def rowCount(self, _: Index | None = None) -> int:
        return len(self.takes)

    def columnCount(self, _: Index | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        titled = orientation is Qt.Orientation.Horizontal and role == Qt.ItemDataRole.DisplayRole
        return _COLUMNS[section].title if titled else None

    def data(self, index: Index, role: int = 0) -> object:
        entry, column = self.takes[index.row()], _COLUMNS[index.column()]
        if role == Qt.ItemDataRole.DisplayRole:
            return column.text(entry)
        if role == Qt.ItemDataRole.DecorationRole and column.key == "name" and entry.thumbnails and entry.take:
            return _thumbnail(entry.thumbnails[0], entry.take.started)
        if role == Qt.ItemDataRole.ForegroundRole and column.key == "verdict" and entry.take and entry.take.verdict:
            return QColor(theme.colours.bad if entry.resized else verdict_colour(entry.take.verdict))
        return None


class TakeTable(QTableView):
    """A click on a heading sorts. The selection follows its takes wherever they move."""

    selection_changed = Signal()

    def __init__(self) -> None:
        super().__init__(showGrid=False)
        self._model = _Takes()
        self.setModel(self._model)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(_THUMBNAIL.height() + 6)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        header.setSelectionModel(type(self.selectionModel())(self._model, self))  # Or it would ask about every row.
        header.setSortIndicatorShown(True)
        header.setSortIndicator(_DATE, Qt.SortOrder.DescendingOrder)
        header.sectionPressed.disconnect()
        header.sortIndicatorChanged.connect(lambda: self.show_takes(self.takes))
        for place, column in enumerate(_COLUMNS):
            self.setColumnWidth(place, column.width)
        self.selectionModel().selectionChanged.connect(self.selection_changed)

    @property
    def takes(self) -> list[LibraryEntry]:
        """In the order shown."""
        return self._model.takes

    @property
    def selected(self) -> list[LibraryEntry]:
        selection = self.selectionModel().selection()
        spans = map(selection.at, range(selection.count()))
        return [self.takes[row] for row in sorted({r for span in spans for r in range(span.top(), span.bottom() + 1)})]

    def show_takes(self, takes: list[LibraryEntry]) -> None:
        """If all the selected have left the list, the take that has moved up to their place is selected."""
        header, chosen = self.horizontalHeader(), {entry.folder for entry in self.selected}
        descending = header.sortIndicatorOrder() is Qt.SortOrder.DescendingOrder
        takes = sort_takes(takes, _COLUMNS[header.sortIndicatorSection()].key, descending)
        row, scrolled = max(self.currentIndex().row(), 0), self.verticalScrollBar().value()
        current = self.takes[row].folder if self.takes else None
        with QSignalBlocker(self):
            self._model.beginResetModel()
            self._model.takes = takes
            self._model.endResetModel()
            rows = [place for place, entry in enumerate(takes) if entry.folder in chosen]
            if takes:
                rows = rows or [min(row, len(takes) - 1)]
                self._select(rows, next((place for place in rows if takes[place].folder == current), rows[0]))
            self.verticalScrollBar().setValue(scrolled)
        self.selection_changed.emit()

    def select(self, take: Path) -> None:
        for row, entry in enumerate(self.takes):
            if entry.folder == take:
                self._select([row], row)

    def _select(self, rows: list[int], current: int) -> None:
        selection, model, members = QItemSelection(), self.selectionModel(), set(rows)
        firsts, lasts = ([row for row in rows if row + step not in members] for step in (-1, 1))
        for first, last in zip(firsts, lasts, strict=True):
            selection.select(self._model.index(first, 0), self._model.index(last, len(_COLUMNS) - 1))
        model.setCurrentIndex(self._model.index(current, 0), model.SelectionFlag.NoUpdate)
        model.select(selection, model.SelectionFlag.ClearAndSelect)
