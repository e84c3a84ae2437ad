"""Finding, labelling and trashing takes."""

import os
import shutil
import sys
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from filelock import FileLock

from capture_app.core.label_editor import LabelEditor
from capture_app.core.take_filter import TakeFilter, sort_takes
from capture_app.core.take_library import TakeLibrary
from capture_app.core.trash import move_to_trash
from capture_app.core.undo import UndoHistory
from capture_app.schema.labels import Labels
from capture_app.schema.take import LOCK, Take, Verdict
from capture_app.storage.library import LibraryEntry, relabel
from drivers.errors import UserError
from tests.bench import FORMAT_1, until


def entry(name, day, verdict, **labels):
    changes = {"started": datetime(2026, 5, day, 23, tzinfo=UTC), "verdict": verdict}
    return LibraryEntry(Path(name), Take.of(FORMAT_1 / "take").model_copy(update=changes), Labels(**labels))


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ({}, "abcd"),
        ({"text": "CAT yard"}, "a"),
        ({"text": "flicker"}, "b"),
        ({"scene": "yard"}, "ab"),
        ({"tag": "DUSK"}, "a"),
        ({"verdict": "good"}, "ac"),
        ({"verdict": "warnings"}, "c"),
        ({"verdict": "none"}, "d"),
        ({"choice": "undecided", "scene": "Yard"}, "b"),
        ({"since": date(2026, 5, 2)}, "bc"),
        ({"since": date(2026, 5, 1), "until": date(2026, 5, 2)}, "ac"),
    ],
)
def test_filters(wanted, names):
    takes = [
        entry("a", 1, Verdict(good=True), scene="Yard", tags=("dusk",), notes="The cat passes", choice="keep"),
        entry("b", 3, Verdict(good=False, faults=["The light flickers."]), scene="yard", tags=("dusky",)),
        entry("c", 2, Verdict(good=True, warnings=["USB 2."]), scene="Gate"),
        LibraryEntry(Path("d"), None, Labels(), problem="Unreadable."),
    ]
    assert "".join(one.folder.name for one in TakeFilter(**wanted).apply(takes)) == names
    orders = {key: "".join(one.folder.name for one in sort_takes(takes, key)) for key in ("date", "scene", "verdict")}
    assert orders == {"date": "dacb", "scene": "dcab", "verdict": "acbd"}


@pytest.fixture
def library(tmp_path):
    for name in "abc":
        relabel(shutil.copytree(FORMAT_1 / "take", tmp_path / "takes" / name), tags=(name,), choice="undecided")
    with closing(TakeLibrary(tmp_path / "takes")) as library:
        until(lambda: library.complete)
        yield library


def test_many_takes_are_tagged_at_once_and_each_action_is_undone_by_name(library):
    editor, takes = LabelEditor(library, history := UndoHistory()), sorted(library.folder.iterdir())
    editor.retag(takes, add=["dusk", "B"], remove=["a"])
    editor.choose(takes[:1], "reject")
    assert [library.entry(take).labels.tags for take in takes] == [("dusk", "B"), ("b", "dusk"), ("c", "dusk", "B")]
    library.flush()
    relabel(takes[0], notes="From a script")
    assert [history.undo() for _ in range(3)] == [
        "Undone: rejecting a.",
        "Undone: changing the tags of 3 takes.",
        "Nothing to undo.",
    ]
    library.flush()
    assert [Labels.of(take).tags for take in takes] == [("a",), ("b",), ("c",)]
    assert (Labels.of(takes[0]).choice, Labels.of(takes[0]).notes) == ("undecided", "From a script")
    assert history.redo() == "Redone: changing the tags of 3 takes." and "dusk" in library.labels(takes[1]).tags


def test_a_tag_is_added_to_what_an_editor_has_just_written(library):
    (path := (take := library.folder / "a") / "labels.json").write_text('{"tags": ["edited"]}')
    os.utime(path, (0, 0))
    LabelEditor(library, UndoHistory()).retag([take], ["dusk"])
    library.flush()
    assert Labels.of(take).tags == ("edited", "dusk")


def test_a_label_that_cannot_be_stored_is_reported_and_not_shown(library, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Labels, "save", full)
    LabelEditor(library, UndoHistory()).choose([take := library.folder / "a"], "keep")
    until(lambda: library.problem and library.entry(take).labels.choice == "undecided")
    assert "a was not changed" in library.problem and "No space" in library.problem


def test_only_a_finished_take_goes_to_the_trash(library, monkeypatch, tmp_path):
    monkeypatch.setattr("capture_app.core.trash.send2trash", lambda take: take.rename(tmp_path / take.name))
    with pytest.raises(UserError, match="not a take"):
        move_to_trash(library.folder)
    with FileLock(library.folder / "b" / LOCK):
        library.trash([library.folder / "a", library.folder / "b"])
        library.flush()
    until(lambda: len(library.takes) == 2)
    assert "b is being recorded" in library.problem and (tmp_path / "a/events.raw").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a test have a trash of its own")
def test_a_take_arrives_whole_in_the_systems_trash(tmp_path, monkeypatch):
    for name, value in {"XDG_DATA_HOME": "", "HOMETRASH": "/Trash"}.items():
        monkeypatch.setattr(f"send2trash.plat_other.{name}", bytes(tmp_path) + value.encode(), raising=False)
        monkeypatch.setattr(f"send2trash.plat_other.{name}_B", bytes(tmp_path) + value.encode(), raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    move_to_trash(shutil.copytree(FORMAT_1 / "take", tmp_path / "takes/a"))
    assert Take.of(tmp_path / "Trash/files/a") == Take.of(FORMAT_1 / "take") and not (tmp_path / "takes/a").exists()
