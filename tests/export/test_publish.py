import csv
import getpass
import json
import re
import runpy
import shutil
import socket
import subprocess
import warnings
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
import yaml

from capture_app.api import open_take
from capture_app.export.folder_update import free_name
from capture_app.export.publish import run, take_parts
from capture_app.export.publish.index_table import as_text
from capture_app.export.publish.names import portable_name
from capture_app.export.publish.splits import with_splits
from capture_app.export.verify import verify_path
from capture_app.schema.dataset import PublishedTake, PublishSettings
from capture_app.schema.drift import DriftCalibration, DriftConditions
from capture_app.schema.schedule import Schedule
from capture_app.schema.take import Take
from capture_app.storage.library import add_marker, label_cycle, relabel
from drivers.errors import UserError
from drivers.sim import scene
from tests.bench import FORMAT_1, Bench, read_events
from tests.storage.outputs import command, contents, damage_cycle
from tests.systems import needs_dask

SERIAL, SECRET = "00051234", "call Maria on 555"
CARD = "--title", "Rooms: #1", "--author", "A. Uthor", "--licence", "CC BY 4.0", "--citation", "@misc{x, year={2027}}"


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Of 70x52, with a serial, a calibration and a scene file. `yard_001` has a damaged middle cycle."""
    parent = tmp_path_factory.mktemp("originals")
    picture = shutil.copy(scene._PICTURES / "coffee.jpg", tmp_path_factory.mktemp("private") / "holiday.jpg")
    for seed, (name, cycles) in enumerate([("kitchen", 2), ("yard", 3), ("=Café", 1)]):
        with Bench(Schedule(period=0.8), width=70, height=52, seed=seed, scene=str(picture)) as bench:
            folder = bench.record(parent, cycles, scene=name, choice="keep", notes=SECRET, tags=("007",)).folder
        take = Take.of(folder)
        take.camera, take.lens = replace(take.camera, serial=SERIAL), replace(take.lens, serial=SERIAL)
        take.save(folder / "take.json")
        conditions = DriftConditions.of(take.camera, take.lens, 0.25, 1)
        DriftCalibration(
            made=datetime(2026, 1, 1), width=70, height=52, openings=8, conditions=conditions, matrix=[[0.01, 0]] * 2
        ).save(folder / "drift.json")
        add_marker(folder, open_take(folder).cycles[0].motion_t_us + 7, SECRET)
    damage_cycle(parent / "yard_001", 1)
    return parent


@pytest.fixture(scope="module")
def published(originals, tmp_path_factory):
    """Tests must not change it."""
    command("publish", originals, "--out", out := tmp_path_factory.mktemp("published") / "set", "--fps", 10, *CARD)
    return out


@pytest.fixture
def copies(originals, published, tmp_path):
    return shutil.copytree(originals, tmp_path / "takes"), shutil.copytree(published, tmp_path / "set")


def publish(takes, out, *options):
    return command("publish", takes, "--out", out, *options)


def index(out):
    with (out / "index.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["sequence"]: row for row in csv.DictReader(file)}


def problems(out):
    return [problem for report in verify_path(out, lambda _: None) for problem in report.problems]


def stamps(out):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.glob("*/*/**/*") if path.is_file()}


def table(path):
    with np.load(path) as archive:
        return archive["arr_0"]


def test_it_holds_the_good_cycles_cropped_with_their_openings(originals, published):
    rows, take = index(published), open_take(originals / "yard_001")
    assert {(row["scene"], row["cycle"]) for row in rows.values()} == {
        *(("kitchen", "0"), ("kitchen", "1"), ("yard", "0"), ("yard", "2"), ("'=Café", "0"))
    }
    assert len({row["split"] for row in rows.values()}) == 3
    row, cycle, events = rows["yard_001_002"], take.cycles[2], read_events(take.path / "events.raw")
    folder, opening = published / row["path"], published / row["opening_0"]
    assert json.loads((folder / "sequence.json").read_bytes())["crop"] == {"x": 3, "y": 2, "width": 64, "height": 48}
    events = events[(events.x >= 3) & (events.x < 67) & (events.y >= 2) & (events.y < 50)]

    def expected(start, end, origin):
        own = events[(events.t >= start) & (events.t < end)]
        return np.stack([own.t - origin, own.x - 3, own.y - 2, own.p], axis=1)

    motion = np.concatenate([table(path) for path in sorted(folder.glob("events/*"))])
    np.testing.assert_array_equal(motion, expected(cycle.motion_t_us, cycle.close_t_us, cycle.motion_t_us))
    assert int(row["events"]) == len(motion) and float(row["period"]) == 0.8 and float(row["opening_0_fired"]) > 0.9
    own = expected(cycle.open_t_us, cycle.motion_t_us, cycle.open_t_us)
    np.testing.assert_array_equal(table(opening / "events.npz"), own)
    closing = expected(cycle.blind_since_us, cycle.open_t_us, cycle.open_t_us)
    np.testing.assert_array_equal(table(opening / "closing.npz"), closing)
    first = np.full((48, 64), -1)
    for t, x, y, _ in own[own[:, 3] == 1][::-1]:
        first[y, x] = t
    np.testing.assert_array_equal(table(opening / "first_event.npz"), first)
    keyframe = cv2.imread(str(folder / "frames/frame_0.png"), -1)
    assert np.corrcoef(keyframe[first > 0], np.log(first[first > 0]))[0, 1] < -0.8
    np.testing.assert_allclose(table(opening / "drift.npz")[0], np.linspace(0.01, 0, 70)[3:67], atol=1e-7)
    assert len(list(open_take(folder).frames())) == int(row["files"])


def test_nothing_private_is_in_any_file(originals, published):
    private = [SERIAL, SECRET, "holiday", originals.parent.name, f"/{getpass.getuser()}"]
    for path in filter(lambda path: path.is_file(), published.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".npz":
            with ZipFile(path) as archive:
                assert archive.namelist() == ["arr_0.npy"]
        elif path.suffix not in (".png", ".jpg"):
            assert not [text for text in private if text.encode() in content], path


def test_notes_go_in_on_request_and_out_again_even_if_their_take_is_gone(copies):
    takes, out = copies
    publish(takes, out, "--include-notes")
    assert index(out)["yard_001_000"]["notes"] == SECRET
    shutil.rmtree(takes / "yard_001")
    publish(takes, out, "--no-include-notes")
    assert not [name for name, content in contents(out).items() if SECRET.encode() in content]


def test_the_card_says_what_was_given_and_its_examples_run(copies, monkeypatch, capsys):
    text = (copies[1] / "README.md").read_text("utf-8")
    front = yaml.safe_load(text.split("---")[1])
    assert (front["pretty_name"], front["license"]) == ("Rooms: #1", "cc-by-4.0")
    assert all(part in text for part in ("A. Uthor", "@misc{x", "Every take is simulated", "| all | 3 | 3 | 5 |"))
    monkeypatch.chdir(copies[1])
    monkeypatch.syspath_prepend(copies[1])
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})
    assert "torch.Size([4, 5, 48, 64])" in capsys.readouterr().out and not problems(copies[1])


def test_the_dataset_batches_and_makes_the_authors_voxels(published):
    from torch.utils.data import DataLoader

    loader = SimpleNamespace(**runpy.run_path(str(published / "aperture_dataset.py")))
    sizes = [len(loader.ApertureDataset(published, split)) for split in ("train", "validation", "test")]
    assert sorted(sizes) == [1, 2, 2]
    batch = next(iter(DataLoader(loader.ApertureDataset(published, window=2, openings=True), batch_size=3)))
    assert batch["voxels"].shape == (3, 2, 5, 48, 64) and batch["first_events"].shape == (3, 2, 48, 64)
    with np.load(FORMAT_1.parent / "released/golden.npz") as golden:
        grid = golden["voxels"][0]
        np.testing.assert_allclose(loader.voxel_grid(golden["events_0"], *grid.shape[-2:]), grid, atol=1e-4)


@pytest.mark.parametrize("given", [True, False])
def test_croissant_validates_and_reads_without_the_network(copies, monkeypatch, given):
    takes, out = copies
    if not given:
        text = publish(takes, out, "--title", "", "--author", "", "--licence", "", "--citation", "")
        assert "lacks its title, authors, licence, citation" in text
        assert not {"license", "citeAs", "creator"} & json.loads((out / "croissant.json").read_bytes()).keys()
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    with warnings.catch_warnings(action="ignore"):  # The library's own deprecations.
        import mlcroissant

        dataset = mlcroissant.Dataset(out / "croissant.json")
        records = list(dataset.records("sequences"))
    assert not dataset.metadata.issues.errors
    assert [record["sequences/events"] for record in records] == [int(row["events"]) for row in index(out).values()]


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="needs sha256sum")
def test_sha256sum_passes_and_covers_every_file(published):
    result = subprocess.run(["sha256sum", "-c", "SHA256SUMS"], cwd=published, capture_output=True, check=True)
    assert len(result.stdout.splitlines()) == len(contents(published, hidden=False)) - 1


@pytest.mark.parametrize("harm", ["change", "delete", "add", "cut the list", "lose the list"])
def test_verify_finds_damage_in_a_download(copies, harm):
    out = copies[1]
    for record in list(out.rglob(".*")):
        record.unlink()
    assert not problems(out)
    file, sums = out / "sequences/yard_001_000/events/000001.npz", out / "SHA256SUMS"
    {
        "change": lambda: file.write_bytes(b"x"),
        "delete": file.unlink,
        "add": lambda: shutil.copy(file, file.with_name("000099.npz")),
        "cut the list": lambda: sums.write_bytes(b"".join(sums.read_bytes().splitlines(True)[:-9])),
        "lose the list": sums.unlink,
    }[harm]()
    assert problems(out)


def test_it_redoes_only_what_changed(copies, originals):
    takes, out = copies
    before, listing, rows = stamps(out), contents(out), index(out)
    assert "0 of them new" in publish(takes, out) and contents(out) == listing
    shutil.copytree(FORMAT_1 / "Plain_001", takes / "a first")
    relabel(takes / "a first", choice="keep")
    relabel(takes / "yard_001", tags=("wet",))
    (takes / "yard_001").rename(takes / "garden")
    assert "1 of them new" in publish(takes, out) and before.items() <= stamps(out).items()
    assert all(index(out)[name]["split"] == row["split"] for name, row in rows.items())
    assert index(out)["yard_001_000"]["tags"] == "wet"
    kitchen = open_take(takes / "kitchen_001")
    label_cycle(kitchen.path, kitchen.cycle_verdicts[1], end_us=kitchen.cycles[1].motion_t_us + 20_000)
    label_cycle(takes / "garden", open_take(takes / "garden").cycle_verdicts[2], choice="reject")
    assert "1 of them new" in publish(takes, out) and not problems(out)
    row = index(out)["kitchen_001_001"]
    assert (row["duration_s"], row["files"], row["opening_1"]) == ("0.02", "2", "")
    changed = {path.relative_to(out).parts[1] for path, _ in before.items() - stamps(out).items()}
    assert changed == {"kitchen_001_001", "kitchen_001_002", "yard_001_002", "yard_001_003"}
    assert not list(out.glob("*/yard_001_00[23]"))


def test_only_kept_takes_and_cycles_count(copies, tmp_path):
    takes, out = copies
    for folder in takes.iterdir():
        relabel(folder, choice="undecided")
    with pytest.raises(UserError, match="--include-undecided"):
        publish(takes, tmp_path / "new")
    label_cycle(takes / "kitchen_001", open_take(takes / "kitchen_001").cycle_verdicts[1], choice="keep")
    label_cycle(takes / "yard_001", open_take(takes / "yard_001").cycle_verdicts[1], choice="keep")
    assert "Neither kept nor rejected" in publish(takes, out)
    assert list(index(out)) == ["kitchen_001_001"] == [path.name for path in out.glob("sequences/*")]
    relabel(takes / "kitchen_001", choice="reject")
    publish(takes, out)
    assert not index(out) and not list(out.glob("*/*")) and not problems(out)


def test_what_cannot_be_made_again_stays(copies):
    takes, out = copies
    before = stamps(out)
    shutil.rmtree(takes / "yard_001")
    damage_cycle(takes / "kitchen_001", 0)
    with pytest.raises(UserError, match="kitchen_001: Its events have changed"):
        publish(takes, out)
    assert stamps(out) == before and len(index(out)) == 5 and not problems(out)
    publish(takes, out, "--prune", "--overwrite")
    assert len(index(out)) == 2 and "kitchen_001_001" in index(out) and not problems(out)


def test_another_take_of_the_same_name_replaces_nothing(copies):
    takes, out = copies
    before = stamps(out)
    shutil.rmtree(takes / "yard_001")
    relabel(shutil.copytree(FORMAT_1 / "Plain_001", takes / "yard_001"), choice="keep")
    assert "Still in the set" in publish(takes, out)
    assert before.items() <= stamps(out).items() and "yard_001-2_000" in index(out)
    assert all(10 < float(row["closure_db"]) < 59 for row in index(out).values())


def test_users_files_are_never_replaced(copies, tmp_path):
    takes, out = copies
    (out / "LICENSE").write_text("mine")
    (out / "sequences/yard_001_000/frames/frame_0.png").write_text("retouched")
    relabel(takes / "yard_001", choice="reject")
    assert "not the app's to remove" in publish(takes, out)
    assert (out / "sequences/yard_001_000/frames/frame_0.png").exists() and (out / "LICENSE").exists()
    assert "no part of the set" in problems(out)[0]
    (out / "README.md").write_text("my own card")
    for place, message in ((out, "README.md changed"), (takes, "takes themselves"), (tmp_path, "takes themselves")):
        with pytest.raises(UserError, match=message):
            publish(takes, place, "--overwrite")


def test_an_interrupted_run_resumes_to_the_same_set(originals, published, tmp_path, monkeypatch):
    write, calls = take_parts.write_sequence, []

    def interrupted(*arguments, **options):
        calls.append(count := write(*arguments, **options))
        return count

    def progress(_):
        if len(calls) > 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(take_parts, "write_sequence", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run.publish(originals, out := tmp_path / "set", {"fps": 10}, progress, lambda _: None, workers=1)
    assert "cut off" in problems(out)[0] and not list(out.glob("[!.]*"))
    assert "2 of them new" in publish(originals, out, "--fps", 10, *CARD)
    assert contents(out) == contents(published)


@needs_dask
def test_on_a_cluster(originals, published, tmp_path):
    from distributed import LocalCluster

    local = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(1, 1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=local) as cluster:
        publish(originals, tmp_path / "set", "--fps", 10, *CARD, "--scheduler", cluster.scheduler_address)
    assert index(tmp_path / "set").keys() == index(published).keys() and not problems(tmp_path / "set")


def test_the_operator_places_scenes(copies):
    takes, out = copies
    publish(takes, out, "--split", "Kitchen=test", "--split", "=Café=TEST", "--split", "yard=val")
    publish(takes, out, "--seed", 5)
    assert [row["split"] for row in index(out).values() if row["cycle"] == "0"] == ["test", "test", "validation"]
    for wrong, message in (("kitchn=test", "No take is of"), ("yard=dev", "'train'"), ("yard", "must look like")):
        with pytest.raises(UserError, match=message):
            publish(takes, out, "--split", wrong)


def test_splits_are_seeded_and_follow_the_shares():
    takes = [
        PublishedTake.model_construct(name=f"{n}{twin}", scene=f"{twin}oom {n}") for n in range(20) for twin in "rR"
    ]
    first, again, other = (with_splits(takes, PublishSettings(seed=seed), None).splits for seed in (0, 0, 1))
    assert first == again != other and all(first[f"room {n}"] == first[f"Room {n}"] for n in range(20))
    assert [list(first.values()).count(split) for split in ("train", "validation", "test")] == [32, 4, 4]


def test_text_and_names_survive_other_programs():
    for text in ("=1+1", "+x", "-x", "@x", "\tx", "007", "1-2", "TRUE", "March 5", "'x"):
        assert as_text(text) == f"'{text}"
    assert [as_text(text) for text in ("", "Café", "market 5 b")] == ["", "Café", "market 5 b"]
    taken = set()
    names = [free_name(portable_name(name), taken) for name in ("a_001", "A_001", "台所", "庭", "2027", "a 001")]
    assert len(taken) == 6 and all(re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) for name in names)
