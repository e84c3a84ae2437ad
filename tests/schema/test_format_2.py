"""What release 0.2.0 stored. It wrote these fixtures itself, so they must never be edited."""

import json
import shutil

import pytest

import capture_app
from capture_app import api
from capture_app.schema.batch import BatchManifest, BatchPlan
from capture_app.schema.bundle import BundleManifest
from capture_app.schema.dataset import PublishedSet
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.labels import Labels
from capture_app.schema.output_record import OutputRecord
from capture_app.schema.settings import Settings
from capture_app.schema.take import Take
from tests.bench import FORMAT_2
from tests.schema.test_format_1 import assert_contains
from tests.storage.outputs import HARMS, contents, manifest

TAKE = "takes/Café_001"


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (Take, f"{TAKE}/take"),
        (Labels, f"{TAKE}/labels"),
        (DriftCalibration, "drift"),
        (Settings, "settings"),
        (BundleManifest, "bundle/manifest"),
        (BatchManifest, "batch/manifest"),
        (BatchPlan, "batch/.batch"),
        (OutputRecord, "batch/Yard_001/.amed-folder.ae2vid"),
        (PublishedSet, "set/dataset"),
    ],
)
def test_a_file_opens_whole_and_is_saved_in_the_newest_format(kind, name, tmp_path):
    path = FORMAT_2 / f"{name}.json"
    kind.load(path).save(copy := tmp_path / "copy.json")
    stored = json.loads(path.read_bytes())
    for take in stored["takes"] if kind is PublishedSet else ():
        del take["folder_name"], take["identity"]  # They told the time of day.
    assert_contains(saved := json.loads(copy.read_bytes()), stored)
    assert saved["format"] == kind.newest_format() and kind.load(copy) == kind.load(path)


def test_all_verifies_and_the_take_plays_with_the_bundle():
    report, take = api.verify(FORMAT_2), api.open_take(FORMAT_2 / TAKE)
    assert report.whole and len(report.checked) == 4
    assert take.verdict.good and [take.labels.cycle(one).choice for one in take.cycle_verdicts][1] == "reject"
    assert len(list(take.frames(fps=10, model=str(FORMAT_2 / "bundle")))) > 15


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setattr(capture_app, "__version__", "99.0")
    return shutil.copytree(FORMAT_2, tmp_path / "old", ignore=shutil.ignore_patterns("bundle"))


def test_the_batch_is_brought_up_to_date(old, tmp_path):
    assert api.export(old / "takes", old / "batch", fps=5) == [] == api.export(old / "takes", tmp_path / "new", fps=5)
    assert contents(old / "batch") == contents(tmp_path / "new")


def test_the_set_is_brought_up_to_date(old, tmp_path):
    earlier = PublishedSet.load(old / "set/dataset.json")
    assert api.publish(old / "takes", old / "set").written == 3
    api.publish(old / "takes", tmp_path / "new", **earlier.settings.model_dump())
    assert contents(old / "set") == contents(tmp_path / "new")
    assert PublishedSet.load(old / "set/dataset.json").splits == earlier.splits


def test_results_of_a_lost_and_of_a_damaged_take_outlast_the_upgrade(old):
    """Nothing in the take itself tells that it had a calibration."""
    shutil.rmtree(old / "takes/Yard_001")
    HARMS["no calibration"](old / TAKE)
    (old / TAKE).rename(old / "takes/Yard_001")
    for out, update in ((old / "batch", api.export), (old / "set", api.publish)):
        before = {name: content for name, content in contents(out).items() if "/" in name}
        with pytest.raises(api.UserError, match=r"drift\.json has gone"):
            update(old / "takes", out, fps=5)
        assert before.items() < contents(out).items()
    assert api.verify(old / "set") and manifest(old / "batch")["leftovers"].keys() == {"Café_001", "Yard_001"}
