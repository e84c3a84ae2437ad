"""Asks for the card and the splits, and hands `publish` to the job queue."""

from collections import Counter
from pathlib import Path

from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDialog,
    QDialogButtonBox,
    QFormLayout,
    QHeaderView,
    QLineEdit,
    QPlainTextEdit,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from capture_app.core.capture_core import CaptureCore
from capture_app.export.publish.set_folder import read_published
from capture_app.export.publish.splits import scene_key
from capture_app.gui.review.jobs import JobQueue
from capture_app.gui.widgets import theme
from capture_app.gui.widgets.dialogs import ask_path
from capture_app.gui.widgets.fields import NumberField, button, column, row
from capture_app.gui.widgets.theme import Text
from capture_app.schema.dataset import SPLITS, PublishSettings, Split
from capture_app.storage.library import LibraryEntry
from drivers.errors import UserError, explain

_LICENCES = "", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0", "CC-BY-NC-SA-4.0", "CC0-1.0", "MIT", "Apache-2.0"
_AUTOMATIC = "automatic"


def _kept_cycles(entry: LibraryEntry, undecided: bool) -> int:
    """Release 0.1.0 stored no verdicts of cycles, so for its takes this is an estimate."""
    if not (verdict := entry.take and entry.take.verdict):
        return 0
    if verdict.cycles:
        return sum(entry.labels.keeps(cycle, undecided) for cycle in verdict.cycles)
    return max(len(verdict.openings) - 1, 0) * entry.labels.keeps_any(undecided)


class PublishDialog(QDialog):
    def __init__(self, parent: QWidget, core: CaptureCore, jobs: JobQueue) -> None:
        super().__init__(parent)
        self._core, self._jobs = core, jobs
        self._loaded: Path | None = None
        self._has_set = False
        self._placed: dict[str, Split] = {}  # By `scene_key`.
        self._current: dict[str, Split] = {}
        self.choosers: dict[str, QComboBox] = {}  # By scene.
        self.setWindowTitle("Publish a data set")
        self.out = QLineEdit(str(core.settings.published_to or core.folder.with_name(f"{core.folder.name}_dataset")))
        self.title, self.authors = QLineEdit(), QLineEdit(placeholderText="With semicolons between them")
        self.licence = QComboBox(editable=True)
        self.licence.addItems(_LICENCES)
        self.citation = QPlainTextEdit(placeholderText="BibTeX or plain text", tabChangesFocus=True)
        self.description = QPlainTextEdit(placeholderText="The card's opening, in Markdown", tabChangesFocus=True)
        self.fps = NumberField(0.01, 10_000, 5, 2, tip="Files of events for each second")
        self.shares = [NumberField(0, 1000, 5, 2, tip=f"The share of the scenes in {split}") for split in SPLITS]
        self.seed = NumberField(-(1 << 31), 1 << 31, 1, 0, tip="A new seed, or new shares, deals the scenes out afresh")
        self.undecided = QCheckBox("Also takes that are neither kept nor rejected")
        self.notes = QCheckBox("Also the takes' notes and the markers' text")
        self.prune = QCheckBox("Remove takes that have left the library")
        self.scenes = QTableWidget(0, 3)
        self.scenes.setHorizontalHeaderLabels(["Scene", "Cycles", "Split"])
        self.scenes.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.scenes.verticalHeader().hide()
        self.scenes.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.scenes.setColumnWidth(1, 60)
        self.scenes.setColumnWidth(2, 180)
        self.summary = Text(wrap=True)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.publish_button = buttons.addButton("Publish", QDialogButtonBox.ButtonRole.AcceptRole)

        form = QFormLayout(card := QWidget())
        form.setContentsMargins(0, 0, 0, 0)
        browse = button("Choose…", lambda: ask_path(self, "Publish into", self.choose, start=self._folder().parent))
        for label, widget in {
            "Folder": row(self.out, browse, grow=(self.out,)),
            "Title": self.title,
            "Authors": self.authors,
            "Licence": self.licence,
            "Citation": self.citation,
            "Description": self.description,
            "Frame rate": self.fps,
            "Include": column(self.undecided, self.notes, self.prune),
        }.items():
            form.addRow(label, widget)
        shares = row(Text("Train, validation, test"), *self.shares, grow=tuple(self.shares))
        splits = column(self.scenes, shares, row(Text("Seed"), self.seed, grow=(self.seed,)), grow=(self.scenes,))
        column(sides := row(card, splits, grow=(card, splits)), self.summary, buttons, grow=(sides,), on=self)
        self.resize(980, 520)

        self.out.editingFinished.connect(self._load)
        self.undecided.toggled.connect(self._list_scenes)
        for signal in (
            self.title.textChanged,
            self.authors.textChanged,
            self.licence.editTextChanged,
            self.citation.textChanged,
        ):
            signal.connect(self._summarise)
        buttons.accepted.connect(self._publish)
        buttons.rejected.connect(self.reject)
        self.finished.connect(self.deleteLater)
        self._show(PublishSettings())
        self._load()
        self.title.setFocus()

    def choose(self, folder: Path) -> None:
        self.out.setText(str(folder))
        self._load()

    def _folder(self) -> Path:
        return Path(self.out.text().strip()).expanduser().absolute()

    def _load(self) -> None:
        """A folder that holds a set brings its own card. Any other leaves what has been typed."""
        if self._folder() == self._loaded:
            return
        self._loaded = self._folder()
        try:
            earlier = read_published(self._loaded)
        except (OSError, UserError) as error:
            self.summary.show_text(explain(error), theme.colours.bad)
            return
        self._has_set = earlier is not None
        self._current = {scene_key(scene): split for scene, split in earlier.splits.items()} if earlier else {}
        if earlier:
            self._show(earlier.settings)
        self._list_scenes()

    def _show(self, settings: PublishSettings) -> None:
        self._placed = {scene_key(scene): split for scene, split in settings.splits.items()}
        self.title.setText(settings.title)
        self.authors.setText("; ".join(settings.authors))
        self.licence.setEditText(settings.licence)
        self.citation.setPlainText(settings.citation)
        self.description.setPlainText(settings.description)
        for field, value in zip(
            (self.fps, self.seed, *self.shares), (settings.fps, settings.seed, *settings.shares), strict=True
        ):
            field.setValue(value)
        self.notes.setChecked(settings.include_notes)
        self.undecided.setChecked(settings.include_undecided)

    def _kept(self) -> list[tuple[LibraryEntry, int]]:
        counts = ((entry, _kept_cycles(entry, self.undecided.isChecked())) for entry in self._core.library.takes or ())
        return [(entry, count) for entry, count in counts if count]

    def _list_scenes(self) -> None:
        cycles, names = Counter[str](), dict[str, str]()
        for entry, count in self._kept():
            cycles[key := scene_key(entry.labels.scene)] += count
            names[key] = entry.labels.scene
        self.choosers = {}
        self.scenes.setRowCount(len(cycles))
        for number, key in enumerate(sorted(cycles)):
            chooser = self.choosers[names[key]] = QComboBox()
            now = f" (now {self._current[key]})" if key in self._current else ""
            chooser.addItems([_AUTOMATIC + now, *SPLITS])
            chooser.setCurrentText(self._placed.get(key, ""))
            chooser.currentIndexChanged.connect(lambda index, key=key: self._place(key, index))
            self.scenes.setItem(number, 0, QTableWidgetItem(names[key] or "(no name)"))
            self.scenes.setItem(number, 1, QTableWidgetItem(str(cycles[key])))
            self.scenes.setCellWidget(number, 2, chooser)
        self._summarise()

    def _place(self, key: str, index: int) -> None:
        self._placed.pop(key, None)
        if index:
            self._placed[key] = SPLITS[index - 1]

    def _card(self) -> PublishSettings:
        return PublishSettings(
            title=self.title.text(),
            authors=tuple(self.authors.text().split(";")),
            licence=self.licence.currentText(),
            citation=self.citation.toPlainText(),
            description=self.description.toPlainText(),
        )

    def _summarise(self) -> None:
        kept, takes, lacking = self._kept(), self._core.library.takes or [], self._card().lacking
        undecided = sum(entry.labels.keeps_any(True) and not entry.labels.keeps_any() for entry in takes)
        remarks = [f"Left out, as neither kept nor rejected: {undecided}."] * bool(
            undecided and not self.undecided.isChecked()
        )
        remarks += [f"The card lacks its {', '.join(lacking)}."] * bool(lacking)
        counts = f"Takes: {len(kept)} of {len(takes)}. Good cycles: {sum(count for _, count in kept)}."
        colour = theme.colours.warning if remarks else theme.colours.text
        self.summary.show_text(" ".join([counts, *remarks, "Nothing is uploaded."]), colour)
        self.publish_button.setEnabled(bool(kept) or self._has_set)

    def _publish(self) -> None:
        if not self.out.text().strip():
            self.summary.show_text("Choose a folder for the set.", theme.colours.bad)
            return
        self._load()
        card, out = self._card(), self._folder()
        options = [
            *(f"--{name}={getattr(card, name)}" for name in ("title", "licence", "citation", "description")),
            *(f"--author={name}" for name in card.authors or [""]),
            *(f"--split={scene}={self._placed.get(scene_key(scene), 'auto')}" for scene in self.choosers),
            *(f"--fps={self.fps.value()}", f"--seed={self.seed.value():.0f}"),
            *("--shares", *(str(share.value()) for share in self.shares)),
            f"--{'no-' * (not self.undecided.isChecked())}include-undecided",
            f"--{'no-' * (not self.notes.isChecked())}include-notes",
            *["--prune"] * self.prune.isChecked(),
        ]
        self._core.library.flush()
        self._core.settings.published_to = out
        self._jobs.add("Publishing", "publish", self._core.folder.absolute(), "--out", out, *options)
        self.accept()
