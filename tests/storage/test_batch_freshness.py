"""A batch that is repeated follows the content of its takes."""

import hashlib
import shutil

import pytest

from capture_app.api import open_take
from capture_app.export.check import check_output
from capture_app.reconstruction.runtime.bundle import BUILT_IN
from capture_app.schema.bundle import BundleManifest
from capture_app.storage.library import relabel
from drivers.errors import UserError
from tests.bench import FORMAT_1
from tests.storage.outputs import contents, export, manifest, reconstruct


def inodes(out):
    return {path: path.stat().st_ino for path in out.glob("*/**/*") if path.is_file()}


def test_touching_copying_or_moving_takes_redoes_nothing(takes, tmp_path):
    export(takes, out := tmp_path / "out")
    (out / "a/sequence_0/boxes.json").write_text("mine")
    before = inodes(out)
    (takes / "a/events.raw").touch()
    relabel(takes / "b", notes="windy")
    export(takes, out)
    export(shutil.copytree(takes, tmp_path / "moved", copy_function=shutil.copy), out)
    assert inodes(out) == before and manifest(out)["takes"][1]["labels"]["notes"] == "windy"
    assert "a/sequence_0/boxes.json" not in manifest(out)["takes"][0]["sha256"]


def test_other_takes_of_the_same_names_need_overwrite(takes, tmp_path):
    export(takes, out := tmp_path / "out")
    shutil.copytree(FORMAT_1 / "Plain_001", tmp_path / "others/a")
    with pytest.raises(UserError, match="other takes"):
        export(tmp_path / "others", out)


def test_a_result_is_redone_around_the_users_files(takes, tmp_path):
    export(takes, out := tmp_path / "out")
    (out / "a/sequence_2/boxes.json").write_text("mine")
    open_take(takes / "a").label_cycle(2, choice="reject")
    export(takes, out)
    assert contents(out / "a/sequence_2") == {"boxes.json": b"mine"}
    events = (takes / "a/events.raw").read_bytes()
    assert manifest(out)["takes"][0]["events_sha256"] == hashlib.sha256(events).hexdigest()


def test_a_changed_model_is_noticed(takes, tmp_path):
    model = shutil.copytree(BUILT_IN / "compact", tmp_path / "model")
    reconstruct(takes, out := tmp_path / "out", "--model", model)
    before = (out / "b/frames/000001.png").read_bytes()
    BundleManifest.load(model / "manifest.json").model_copy(update={"gamma": 0.5}).save(model / "manifest.json")
    reconstruct(takes, out, "--model", model)
    assert (out / "b/frames/000001.png").read_bytes() != before


@pytest.mark.parametrize("kind", ["amed", "h5"])
def test_a_take_that_is_rejected_later_leaves_the_data_set(takes, tmp_path, kind):
    export(takes, out := tmp_path / "out", kind=kind)
    relabel(takes / "a", choice="reject")
    export(takes, out, kind=kind)
    assert not list(out.glob("a*")) + list(out.glob(".a*")) and list(out.glob("b*")) and not check_output(out).problems


def test_what_the_user_did_to_a_rejected_takes_result_stays_and_is_named(takes, tmp_path):
    export(takes, out := tmp_path / "out")
    mine = {"sequence_0/boxes.json": b"mine", "sequence_1/frames/frame_0.png": b"retouched"}
    for name, content in mine.items():
        (out / "a" / name).write_bytes(content)
    relabel(takes / "a", choice="reject")
    assert "frame_0.png changed" in export(takes, out) and contents(out / "a", hidden=False) == mine


def test_a_lost_file_is_made_again_and_a_changed_one_fails_its_take(takes, tmp_path):
    export(takes, out := tmp_path / "out")
    (out / "a/sequence_1/events/000001.npz").unlink()
    (out / "b/sequence_0/sequence.json").write_text("mine")
    assert [problem.split()[-1] for problem in check_output(out).problems] == ["missing.", "changed."]
    with pytest.raises(UserError, match=r"sequence\.json changed"):
        export(takes, out)
    assert [take["status"] for take in manifest(out)["takes"]] == ["done", "failed"]
    assert (out / "a/sequence_1/events/000001.npz").exists()


def test_a_deleted_takes_result_stays_but_a_renamed_takes_is_not_doubled(takes, tmp_path):
    export(takes, out := tmp_path / "out")
    shutil.rmtree(takes / "a")
    (takes / "b").rename(takes / "c")
    assert "a is from an earlier run" in export(takes, out)
    assert sorted(path.name for path in out.glob("?")) == ["a", "c"] and list(manifest(out)["leftovers"]) == ["a"]
    assert not check_output(out).problems
    (out / "a/sequence_0/sequence.json").unlink()
    assert "missing" in check_output(out).problems[0]


def test_a_users_manifest_is_not_replaced(takes, tmp_path):
    export(takes, out := tmp_path / "out", kind="h5")
    (out / "manifest.json").write_text("mine")
    with pytest.raises(UserError, match=r"manifest\.json changed"):
        export(takes, out, "--overwrite", kind="h5")
    assert (out / "manifest.json").read_text() == "mine"
