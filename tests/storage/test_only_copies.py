"""Bringing a batch or a set up to date never loses what cannot be made again."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import yaml
from filelock import FileLock

from capture_app import api
from capture_app.common.hashing import file_sha256
from capture_app.core.label_editor import LabelEditor
from capture_app.core.take_library import TakeLibrary
from capture_app.core.undo import UndoHistory
from capture_app.export.earlier_results import Part, Result
from capture_app.export.folder_update import FolderUpdate
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.labels import Labels
from capture_app.schema.provenance import Provenance
from capture_app.schema.schedule import Schedule
from capture_app.storage.library import relabel
from drivers.errors import UserError
from tests.bench import FORMAT_1, FORMAT_2, Bench
from tests.storage.outputs import HARMS, contents, end_at_step, full_disk, manifest, put_take

both = pytest.mark.parametrize("update", ["batch", "publish"], indirect=True)


@pytest.fixture
def library(recordings, tmp_path):
    """Returns a function that puts the next recording there."""
    fresh = iter(recordings)

    def add(name, **labels):
        relabel(take := put_take(next(fresh), tmp_path / "takes" / name), **labels)
        return take

    return add


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def update(request, tmp_path, out):
    def run(fps=5, **options):
        if getattr(request, "param", "publish") == "batch":
            return api.export(tmp_path / "takes", out, fps=fps, overwrite=fps != 5, jobs=1, **options)
        return api.publish(tmp_path / "takes", out, fps=fps, jobs=1, **options).warnings

    return run


def results(out):
    return {name: content for name, content in contents(out, hidden=False).items() if "/" in name}


def splits(out):
    return json.loads((out / "dataset.json").read_bytes())["splits"]


@both
def test_another_take_of_the_same_name_replaces_nothing(library, update, out):
    take = library("Yard_002")
    update()
    before = results(out)
    shutil.rmtree(take)
    library("Yard_002")
    for _ in range(2):
        assert "no longer" in " ".join(update())
        assert before.items() < results(out).items() and api.verify(out)
        assert all("Yard_002-2" in name for name in results(out).keys() - before.keys())


@both
def test_a_result_that_no_listing_has_is_not_replaced_by_another_takes(library, update, out):
    take = library("a")
    for _ in range(2):
        update()
        shutil.rmtree(take)
        library("a")
    before = results(out)
    for path in (path for path in out.iterdir() if path.is_file()):
        path.unlink()
    with pytest.raises(UserError, match="made from another recording"):
        (api.export if (out / "a").exists() else api.publish)(take.parent, out, fps=5, overwrite=True)
    assert results(out) == before


def test_two_takes_that_swap_names_keep_a_result_each(library, tmp_path, out):
    first, second = library("a"), library("b")
    api.export(first.parent, out, fps=5)
    before = contents(out / "a", hidden=False)
    first.rename(tmp_path / "c"), second.rename(first), (tmp_path / "c").rename(second)
    api.export(first.parent, out, fps=5)
    assert [take["result"] for take in manifest(out)["takes"]] == ["a-2", "b-2"] and not manifest(out)["leftovers"]
    assert contents(out / "b-2", hidden=False) == before and not (out / "a").exists()


@both
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_take_does_not_replace_its_good_result(library, recordings, update, out, harm):
    take = library("a")
    update()
    before = results(out)
    HARMS[harm](take)
    take = take.rename(take.with_name("renamed"))
    for fps in (5, 7):
        with pytest.raises(UserError, match="first renamed"):
            update(fps)
        assert results(out) == before
    put_take(recordings[0], take)
    update(7)
    assert api.verify(out) and not results(out).items() >= before.items()


@pytest.mark.parametrize("name", ["take", "Plain_001"])
def test_without_checksums_the_earlier_result_tells_of_a_changed_bit(tmp_path, out, name):
    take = put_take(FORMAT_1 / name, tmp_path / "takes/a")
    api.export(take.parent, out, "e2vid")
    before = (out / "a.txt").read_bytes()
    (events := bytearray((take / "events.raw").read_bytes()))[-20_000 + (take / "events.raw").stat().st_size % 2] ^= 1
    (take / "events.raw").write_bytes(events)
    for source in (take.parent, take):
        with pytest.raises(UserError, match="events have changed"):
            api.export(source, out, "e2vid", overwrite=True)
    assert (out / "a.txt").read_bytes() == before


@both
@pytest.mark.parametrize("harm", ["cut short", "no checksums", "empty journal", "no calibration"])
def test_what_is_wrong_with_a_take_shows_until_it_is_restored(library, recordings, update, out, harm):
    HARMS[harm](take := library("a"))
    for _ in range(2):
        assert "a: In its source" in " ".join(update())
        assert "In its source" in api.verify(out).problems[0]
    assert json.loads(next(out.rglob("sequence.json")).read_bytes())["faults"]
    assert not (out / "README.md").exists() or "`a` is not whole" in (out / "README.md").read_text("utf-8")
    put_take(recordings[0], take)
    assert "In its source" not in " ".join(update()) and api.verify(out)


@both
@pytest.mark.parametrize("largest_file", [300, 50_000])
def test_a_full_disk_leaves_the_folder_as_it_was(library, update, out, largest_file):
    library("a"), library("b")
    update()
    before = contents(out)
    with pytest.raises(UserError, match="Make room"), full_disk(largest_file):
        update(400)
    assert contents(out) == before


def test_verify_finds_an_index_that_miscounts_a_sequences_files(library, update, out):
    """Release 0.2.0 could leave that on a full disk, with checksums to match."""
    library("a")
    update()
    dataset, earlier = json.loads((out / "dataset.json").read_bytes()), file_sha256(out / "dataset.json")
    dataset["takes"][0]["sequences"][0]["files"] -= 1
    (out / "dataset.json").write_text(json.dumps(dataset))
    sums = out / "SHA256SUMS"
    sums.write_text(sums.read_text().replace(earlier, file_sha256(out / "dataset.json")))
    (out / ".dataset-folder.ae2vid.json").unlink()
    assert "another number of files for sequences/a_000" in api.verify(out).problems[0]


@both
def test_an_interrupted_update_changes_nothing_and_is_resumed(library, update, out):
    library("a"), library("b")
    update()
    before = contents(out, hidden=False)

    def interrupt(share):
        if share > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        update(9, progress=interrupt)
    assert contents(out, hidden=False) == before and api.verify(out)
    waiting = {path.stat().st_ino for path in out.glob(".*/**/*.npz")}
    update(9)
    assert waiting and waiting < {path.stat().st_ino for path in out.rglob("*.npz")}
    assert api.verify(out) and not list(out.glob(".unfinished*"))


@pytest.mark.parametrize("ending", [SystemExit, KeyboardInterrupt])
def test_an_exchange_that_is_cut_off_at_any_step_is_completed(tmp_path, monkeypatch, ending):
    """SystemExit stands for a kill."""

    class Made(NamedTuple):
        parts: list

    def write(output, text):
        with output.write(Provenance(), replace=True) as draft:
            for name in ("index", text):
                (draft.path / name).write_text(text)

    def run(out, text, earlier, names, before_commit=lambda: None):
        def task(order, *_):
            for part in (parts := [Part(f"parts/{name}", "part") for name in names]):
                write(order.output(part), text)
            return Made(parts)

        with (update := FolderUpdate(out)).locked():
            update.plan({tmp_path / "take": "take"}, [], bool, renames=False)
            update.entries[0].earlier = Result("take", [Part(f"parts/{name}", "part") for name in earlier], {})
            update.make(task, id, id, 1, None)
            write(update.listing(listing := Part("", "list")), text)
            before_commit()
            update.commit(listing, "index")

    run(tmp_path / "old", "old", "", "ab"), run(tmp_path / "new", "new", "", "bc")
    old, new = contents(tmp_path / "old"), contents(tmp_path / "new")
    for last in count():
        out = shutil.copytree(tmp_path / "old", tmp_path / str(last))
        try:
            with monkeypatch.context() as patch:
                run(out, "new", "ab", "bc", partial(end_at_step, patch, last, ending))
            break
        except ending:
            pass
        visible = set(contents(out, hidden=False).values())
        assert len(visible) == 1 or (ending is SystemExit and not (out / "index").exists() and not api.verify(out))
        with FolderUpdate(out).locked():
            assert {name: one for name, one in contents(out).items() if ".unfinished" not in name} in (old, new)
    assert last > 20


@both
def test_a_take_that_was_rejected_and_trashed_leaves(library, update, out, trash):
    rejected, kept = (api.open_take(library(name)) for name in "ab")
    library("c")
    update()
    rejected.label(choice="reject")
    copy = api.open_take(shutil.copytree(kept.path, kept.path.with_name("copy")))
    copy.label(choice="reject")
    for take in (rejected, copy, kept):
        take.trash()
    update()
    assert {path.parent.relative_to(out).as_posix() for path in out.rglob("sequence.json")} in (
        {f"{name}/sequence_{cycle}" for name in "bc" for cycle in (0, 1)},
        {f"sequences/{name}_00{cycle}" for name in "bc" for cycle in (0, 1)},
    )


def test_a_trashed_takes_rejected_cycle_leaves_the_set(library, update, out, trash):
    take, _ = api.open_take(library("a")), library("b")
    update()
    take.label_cycle(1, choice="reject"), take.trash()
    update()
    assert [path.name for path in out.glob("sequences/a*")] == ["a_000"] and api.verify(out)


@pytest.mark.parametrize(
    ("volume", "settings", "reason"),
    [
        (None, {}, "no Recycle Bin"),
        ("{1}", {}, "no Recycle Bin"),
        ("{1}", {"MaxCapacity": 0}, "larger than"),
        ("{1}", {"MaxCapacity": 0, "RecycleBinSize": 10}, None),
        ("{1}", {"MaxCapacity": 50, "NukeOnDelete": 1}, "switched off"),
        ("{1}", {"MaxCapacity": 50, "NoRecycleFiles": 1}, "switched off"),
        ("{1}", {"MaxCapacity": 50, "NukeOnDelete": 0}, None),
    ],
)
def test_on_windows_a_take_stays_unless_the_bin_takes_it(library, trash, monkeypatch, volume, settings, reason):
    monkeypatch.setattr("capture_app.core.trash._WINDOWS", True)
    monkeypatch.setattr("capture_app.core.recycle_bin._fixed_volume", lambda _: volume)
    monkeypatch.setattr("capture_app.core.recycle_bin._setting", lambda _, name: settings.get(name))
    take = api.open_take(library("a"))
    if reason:
        with pytest.raises(UserError, match=reason):
            take.trash()
    else:
        take.trash()
    assert take.path.exists() == bool(reason)


def test_a_scene_that_returns_is_in_its_split_again(library, update, out):
    takes = {scene: library(scene, scene=scene) for scene in ("hall", "yard", "roof")}
    update()
    (scene,) = (scene for scene, split in splits(out).items() if split == "test")
    relabel(takes[scene], choice="reject")
    library("shed", scene="shed")
    update()
    assert scene.encode() not in b"".join(contents(out).get(name) for name in ("dataset.json", "index.csv"))
    library("again", scene=scene.upper())
    update()
    assert splits(out)[scene.upper()] == "test"


def test_a_placed_scene_stays_placed_while_it_is_away(library, update, out):
    away, _ = library("a", scene="hall", choice="undecided"), library("b", scene="yard")
    update(splits={"hall": "test"})
    relabel(away, choice="keep")
    for seed in range(1, 4):
        update(seed=seed)
        assert splits(out)["hall"] == "test"


def test_an_accent_makes_no_other_scene(library, update, out):
    for name in ("Café", "Cafe", "cafe\u0301"):
        library(f"take{len(name.encode())}", scene=name)
    update()
    assert len(splits(out)) == 3 and len(set(splits(out).values())) == 1


def test_an_unnamed_take_does_not_publish_its_time_of_day(library, update, out):
    library("take_20270102_175301"), library("take_20270102_175301_2")
    update()
    assert not [name for name, content in contents(out).items() if b"175301" in name.encode() + content]
    assert sorted(path.name for path in out.glob("takes/*")) == ["take_20270102", "take_20270102-2"]


def test_a_set_is_not_written_among_other_takes(library, recordings, update, out):
    library("a")
    before = contents(put_take(recordings[1], out / "takes/a"))
    for overwrite in (False, True):
        with pytest.raises(UserError, match="holds takes"):
            update(overwrite=overwrite)
    assert contents(out / "takes/a") == before


def test_a_run_that_had_to_wait_does_not_bring_withdrawn_notes_back(library, update, out, monkeypatch):
    library("a", notes="secret")
    update(include_notes=True)
    acquire = FileLock.acquire

    def after_another_run(lock, *arguments, **options):
        if Path(lock.lock_file).parent == out:
            monkeypatch.setattr(FileLock, "acquire", acquire)
            update(include_notes=False)
        return acquire(lock, *arguments, **options)

    monkeypatch.setattr(FileLock, "acquire", after_another_run)
    update()
    assert FileLock.acquire is acquire and b"secret" not in b"".join(contents(out).values())


_MARKING = """
import sys
from pathlib import Path
from capture_app.storage.library import add_marker

print(flush=True), input()
for number in range(30):
    add_marker(Path(sys.argv[1]), number, sys.argv[2])
"""


def test_markers_from_several_processes_all_stay(library):
    take, pipes = library("a"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command, root = [sys.executable, "-c", _MARKING, take], Path(api.__file__).parents[2]
    processes = [subprocess.Popen([*command, name], cwd=root, **pipes) for name in "abc"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n"), process.stdin.flush()
    for process in processes:
        process.communicate()
    assert len(set(Labels.of(take).markers)) == 90 and not list(take.glob(".*"))


def test_an_undo_in_the_window_keeps_another_programs_marker(library):
    take, history = library("a"), UndoHistory()
    with closing(TakeLibrary(take.parent)) as takes:
        LabelEditor(takes, history).add_marker(take, 1)
        takes.flush()
        api.open_take(take).mark(2)
        for step, times in ((history.undo, [2]), (history.redo, [1, 2])):
            step(), takes.flush()
            assert [marker.t_us for marker in Labels.of(take).markers] == times


@pytest.mark.parametrize("kind", [float, np.int64, np.float64, str])
def test_a_trim_outside_its_cycle_is_refused_in_any_type(library, kind):
    take = api.open_take(library("a"))
    with pytest.raises(UserError, match="is not in cycle 1"):
        take.label_cycle(1, start_us=kind(5))
    take.label_cycle(1, start_us=kind(t_us := take.cycles[1].motion_t_us + 5))
    assert take.labels.cycles[0].start_us == t_us


def test_the_card_takes_any_title(library, update, out):
    library("a")
    update(title="A\x7f\x1b\x9b\ufffe\udcffb", authors=["C\x00d"], description="e\x07\r\nf")
    assert yaml.safe_load((out / "README.md").read_text("utf-8").split("---")[1])["pretty_name"] == "A b"


def test_the_card_counts_only_calibrations_that_match(library, update, out):
    parent, drift = library("a").parent, DriftCalibration.load(FORMAT_2 / "drift.json")
    with Bench(Schedule(period=0.7, aperture=0.4), [drift], width=40, height=32) as bench:
        assert "does not match" in str(bench.record(parent, 1, choice="keep").verdict)
    update()
    assert "| 1 of 2 takes; 1 more had one that does not match" in (out / "README.md").read_text("utf-8")
