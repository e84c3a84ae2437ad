"""The scene, tags and notes of one take or of many."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from capture_app.core.capture_core import CaptureCore
from capture_app.gui.widgets.fields import TextField
from capture_app.schema.labels import split_tags


class LabelFields:
    """Of many takes, the fields show what all share. Tags that are typed or deleted leave the takes' others alone."""

    def __init__(self, core: CaptureCore) -> None:
        self._core = core
        self._takes: Sequence[Path] = ()
        self._shared_tags: list[str] = []
        self.scene, self.tags, self.notes = TextField(), TextField(), TextField()
        self.scene.entered.connect(lambda text: core.labels.set_field(self._takes, "scene", text.strip()))
        self.notes.entered.connect(lambda text: core.labels.set_field(self._takes, "notes", text.strip()))
        self.tags.entered.connect(self._retag)

    @property
    def widgets(self) -> tuple[QWidget, ...]:
        return self.scene, self.tags, self.notes

    def show(self, takes: Sequence[Path]) -> None:
        """What is being typed stays with the takes for which it was begun."""
        if any(field.isModified() for field in (self.scene, self.tags, self.notes)):
            return
        self._takes, labels = takes, list(map(self._core.library.shown_labels, takes))
        self._shared_tags = [
            tag for one in labels[:1] for tag in one.tags if all(tag in other.tags for other in labels)
        ]
        many = f" of all {len(takes):,}" * (len(takes) > 1)
        self.tags.setPlaceholderText(f"Tags{many}")
        self.tags.show_text(", ".join(self._shared_tags))
        for field, name in ((self.scene, "scene"), (self.notes, "notes")):
            values = {getattr(one, name) for one in labels}
            field.setPlaceholderText(name.capitalize() + (": they differ" if len(values) > 1 else many))
            field.show_text(values.pop() if len(values) == 1 else "")

    def _retag(self, text: str) -> None:
        typed = split_tags(text)
        self._core.labels.retag(self._takes, typed, [tag for tag in self._shared_tags if tag not in typed])
