"""What release 0.1.0 stored. It wrote these fixtures itself, so they must never be edited."""

import json

import pytest

from capture_app.api import open_take
from capture_app.schema.batch import BatchManifest, BatchPlan
from capture_app.schema.bundle import BundleManifest
from capture_app.schema.calibration import HotPixels, IrisCalibration
from capture_app.schema.drift import DriftCalibration
from capture_app.schema.labels import Labels
from capture_app.schema.settings import Settings
from capture_app.schema.take import Take
from capture_app.storage.source import Source
from tests.bench import FORMAT_1, assert_same, peer_events, read_events


def assert_contains(whole, part):
    """A later format may add keys."""
    if isinstance(part, dict):
        for key in part.keys() - {"format"}:
            assert_contains(whole[key], part[key])
    elif isinstance(part, list):
        for new, old in zip(whole, part, strict=True):
            assert_contains(new, old)
    else:
        assert whole == part


@pytest.mark.parametrize(("name", "calibrated", "scene"), [("take", True, "Café"), ("Plain_001", False, "Plain")])
def test_a_take_opens_whole(name, calibrated, scene):
    take, source = open_take(FORMAT_1 / name), Source(FORMAT_1 / name)
    assert take.verdict.good and take.labels.scene == scene
    assert len(source.journal) == len((take.path / "journal.jsonl").read_bytes().splitlines())
    assert_same(read_events(take.path / "events.raw"), peer_events(take.path / "events.raw"))
    assert bool(source.calibration) == calibrated
    assert len(take.cycles) == 2 and len(list(take.frames())) > 15


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (Take, "take/take"),
        (Take, "Plain_001/take"),
        (Labels, "take/labels"),
        (DriftCalibration, "take/drift"),
        (IrisCalibration, "iris"),
        (HotPixels, "hot-pixels"),
        (Settings, "settings"),
        (Settings, "settings-changed"),
        (BundleManifest, "bundle/manifest"),
        (BatchManifest, "batch/manifest"),
        (BatchPlan, "batch/.batch"),
    ],
)
def test_a_file_opens_whole_and_is_saved_in_the_newest_format(kind, name, tmp_path):
    path = FORMAT_1 / f"{name}.json"
    kind.load(path).save(copy := tmp_path / "copy.json")
    assert_contains(saved := json.loads(copy.read_bytes()), json.loads(path.read_bytes()))
    assert saved["format"] == kind.newest_format() and kind.load(copy) == kind.load(path)
