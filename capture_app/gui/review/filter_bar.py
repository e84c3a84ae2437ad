"""The library's search field and filters."""

from collections import Counter
from collections.abc import Iterable
from datetime import date

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QComboBox, QWidget

from capture_app.core.take_filter import TakeFilter
from capture_app.gui.widgets.fields import TextField, button, row
from capture_app.storage.library import LibraryEntry

_VERDICTS = {"good": "Good", "warnings": "Good, with warnings", "reshoot": "Reshoot", "none": "No verdict"}
_CHOICES = {"undecided": "Undecided", "keep": "Kept", "reject": "Rejected"}


def _distinct(texts: Iterable[str]) -> dict[str, str]:
    """By their folded case, each in its commonest spelling."""
    spellings = {text.casefold(): text for text, _ in reversed(Counter(texts).most_common()) if text}
    return dict(sorted(spellings.items()))


class _Filter(QComboBox):
    def __init__(self, unset: str, options: dict[str, str] | None = None) -> None:
        super().__init__(minimumContentsLength=10, maxVisibleItems=20)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._options: dict[str, str] = {}
        self.addItem(unset)
        self.offer(options or {})

    def offer(self, options: dict[str, str]) -> None:
        """The chosen one stays, even if no take has it any more."""
        if chosen := self.currentData():
            options = options | {chosen: self.currentText()}
        if options != self._options:
            self._options = options
            with QSignalBlocker(self):
                self.model().removeRows(1, self.count() - 1)
                for value, title in options.items():
                    self.addItem(title, value)
                self.setCurrentIndex(self.findData(chosen) if chosen else 0)


class FilterBar(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.search = TextField("Search names, tags, notes and verdicts (Ctrl+F)")
        self.search.textChanged.connect(self.changed)
        self.scene, self.tag = _Filter("Any scene"), _Filter("Any tag")
        self.verdict, self.choice = _Filter("Any verdict", _VERDICTS), _Filter("Any choice", _CHOICES)
        self.since, self.until = _Filter("From any day"), _Filter("To any day")
        self._filters = self.scene, self.tag, self.verdict, self.choice, self.since, self.until
        for box in self._filters:
            box.currentIndexChanged.connect(self.changed)
        row(self.search, *self._filters, button("Show all", self.clear), grow=(self.search,), on=self)

    @property
    def filter(self) -> TakeFilter:
        scene, tag, verdict, choice, *days = (box.currentData() for box in self._filters)
        since, until = (date.fromisoformat(day) if day else None for day in days)
        return TakeFilter(self.search.text(), scene, tag, verdict, choice, since, until)

    def clear(self) -> None:
        with QSignalBlocker(self):
            self.search.clear()
            for box in self._filters:
                box.setCurrentIndex(0)
        self.changed.emit()

    def offer(self, takes: list[LibraryEntry]) -> None:
        self.scene.offer(_distinct(entry.labels.scene for entry in takes))
        self.tag.offer(_distinct(tag for entry in takes for tag in entry.labels.tags))
        days = sorted({entry.take.started.date() for entry in takes if entry.take}, reverse=True)
        for box, word in ((self.since, "From"), (self.until, "To")):
            box.offer({str(day): f"{word} {day}" for day in days})
