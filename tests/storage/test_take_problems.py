"""A take that has lost any part of its files is not whole."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from capture_app.api import open_take
from capture_app.quality.integrity import check_take
from capture_app.schema.drift import DriftCalibration, DriftConditions
from capture_app.schema.schedule import Schedule
from capture_app.storage.take_problems import take_problems
from tests.bench import FORMAT_1, Bench


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A change of A_E brings a second calibration into force."""
    with Bench(Schedule(period=0.9), width=64, height=48) as bench:
        bench.engine.calibrations = [
            DriftCalibration(
                made=datetime.now(UTC),
                width=64,
                height=48,
                openings=3,
                conditions=DriftConditions.of(bench.rig.camera.info, bench.rig.lens.info, aperture, 1.0),
                matrix=[[0.01, 0], [0, 0]],
            )
            for aperture in (0.25, 0.4)
        ]
        bench.engine.record(tmp_path_factory.mktemp("takes"), 2)
        bench.run(1.2)
        bench.engine.set_schedule(Schedule(0.4, period=0.9))
        return bench.finish_take().folder


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def as_format_2(folder):
    fields = json.loads((folder / "take.json").read_text())
    del fields["file_checksums"], fields["autofocus_sharpness"]
    (folder / "take.json").write_text(json.dumps(fields | {"format": 2}))


def edit(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def remove(path):
    path.unlink()


SEEN_IN_FORMAT_2 = [
    ("drift.json", remove),
    ("journal.jsonl", remove),
    ("journal.jsonl", edit(lambda _: b"")),
    ("journal.jsonl", edit(lambda text: b"".join(text.splitlines(True)[:-3]))),
    ("events.raw", edit(lambda data: data[:-2000])),
]
SEEN_SINCE = [
    ("drift-2.json", remove),
    ("drift.json", edit(lambda text: text.replace(b"0.01", b"0.09"))),
    ("journal.jsonl", edit(lambda text: b"".join(text.splitlines(True)[2:]))),
]


@pytest.mark.parametrize(
    ("name", "damage", "old"),
    [(*case, False) for case in SEEN_IN_FORMAT_2 + SEEN_SINCE] + [(*case, True) for case in SEEN_IN_FORMAT_2],
)
def test_a_lost_or_changed_file_shows_in_verify_and_the_verdict(copy, name, damage, old):
    if old:
        as_format_2(copy)
    assert take_problems(copy) == []
    damage(copy / name)
    (problem,) = take_problems(copy)
    report = check_take(copy, lambda _: None)
    assert (problem.kind, problem.file) == ("damaged", name) and name in problem.message
    assert report.status == "damaged" and problem.message in report.problems
    verdict = open_take(copy).verdict
    assert not verdict.good and verdict.faults.count(problem.message) == 1


def test_without_its_checksums_a_take_is_unchecked(copy):
    (copy / "events.crc32").unlink()
    assert [(one.kind, one.file) for one in take_problems(copy)] == [("unchecked", "events.crc32")]


def test_an_old_verdict_can_tell_of_a_lost_calibration(tmp_path):
    with Bench(Schedule(0.4, period=0.9), width=64, height=48) as bench:
        conditions = DriftConditions.of(bench.rig.camera.info, bench.rig.lens.info, 0.25, 1.0)
        fields = {"made": datetime.now(UTC), "width": 64, "height": 48, "openings": 3, "matrix": [[0, 0], [0, 0]]}
        bench.engine.calibrations = [DriftCalibration(conditions=conditions, **fields)]
        as_format_2(folder := bench.record(tmp_path, 1).folder)
    (folder / "drift.json").unlink()
    assert [one.file for one in take_problems(folder)] == ["drift.json"]


def test_other_line_ends_and_format_1_are_no_problem(copy):
    for name in ("journal.jsonl", "drift.json"):
        edit(lambda text: text.replace(b"\r", b"").replace(b"\n", b"\r\n"))(copy / name)
    assert take_problems(copy) == take_problems(FORMAT_1 / "take") == take_problems(FORMAT_1 / "Plain_001") == []
