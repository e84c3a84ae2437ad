import hashlib
import json
import shutil
from dataclasses import replace

import av
import cv2
import h5py
import numpy as np
import pytest

from capture_app.api import UserError, connect, open_take
from capture_app.export.batch import run_batch
from capture_app.export.jobs import Job
from capture_app.storage.library import relabel
from drivers.formats.events import TRIGGER, Events
from drivers.formats.files import EventFile
from drivers.sim.scene import open_scene
from tests.bench import SIZE, assert_same, peer_events, read_events
from tests.storage.outputs import contents
from tests.systems import needs_dask


def ignore(_):
    pass


def make(product, source, out, overwrite=False, progress=ignore):
    return Job(product).run(source, out, overwrite, progress, ignore)


def motion_of(take, cycle):
    events = peer_events(take / "events.raw")
    return events[(events.t >= cycle.motion_t_us) & (events.t < cycle.close_t_us)]


def test_amed_holds_each_motion_event_once_and_reconstructs(take, tmp_path):
    make("amed", take, tmp_path / "set")
    assert sorted(path.name for path in (tmp_path / "set").glob("[!.]*")) == ["sequence_0", "sequence_1"]
    for index, cycle in enumerate(open_take(take).cycles[:2]):
        folder = tmp_path / f"set/sequence_{index}"
        tables = [np.load(path)["arr_0"].astype(np.float32) for path in sorted((folder / "events").iterdir())]
        t, x, y, p = np.concatenate(tables).T.astype(np.int64)
        origin_us = json.loads((folder / "sequence.json").read_text())["origin_t_us"]
        assert_same(Events(t + origin_us, x, y, p), motion_of(take, cycle))
        assert sorted(path.name for path in (folder / "frames").iterdir()) == ["frame_0.png", "frame_1.png"]
        frames = [frame.picture for frame in open_take(folder).frames()]
        assert (
            len(frames) == len(tables)
            and np.corrcoef(frames[9].ravel(), truth(int(tables[9][-1, 0]) + origin_us))[0, 1] > 0.95
        )
    shared = [cv2.imread(str(tmp_path / f"set/sequence_{i}/frames/frame_{1 - i}.png"), -1) for i in (0, 1)]
    noisy = cv2.imread(str(tmp_path / "set/sequence_1/frames_undenoised/frame_0.png"), -1)
    np.testing.assert_array_equal(*shared)
    errors = [
        np.abs(picture.ravel() / picture.mean() - (true := truth(cycle.motion_t_us)) / true.mean()).mean()
        for picture in (shared[0], noisy)
    ]
    assert errors[0] < errors[1] and errors[0] < 0.1


def truth(t_us):
    return open_scene("demo", SIZE).render(t_us / 1e6).ravel() ** (1 / 2.2)


def test_h5_has_hqfs_layout(take, tmp_path):
    make("h5", take, tmp_path / "take.h5")
    cycles = open_take(take).cycles
    with h5py.File(tmp_path / "take.h5") as file:
        t, x, y, p = (file["events"][name][:] for name in ("ts", "xs", "ys", "ps"))
        assert_same(Events(np.round(t * 1e6), x, y, p), Events.join([motion_of(take, cycle) for cycle in cycles[:2]]))
        assert list(file.attrs["sensor_resolution"]) == [96, 160] and file.attrs["num_events"] == len(t)
        for image, cycle in zip(file["images"].values(), cycles, strict=True):
            assert image.attrs["timestamp"] == cycle.motion_t_us / 1e6 and image.dtype == np.uint8
            assert image.attrs["event_idx"] == np.searchsorted(t, image.attrs["timestamp"])
    assert len(list(open_take(tmp_path / "take.h5").frames(fps=10))) == 20


def test_exports_keep_the_triggers(take, tmp_path, monkeypatch):
    read = EventFile.read

    def with_a_trigger(self, *arguments):
        for packet, place in read(self, *arguments):
            inside = len(packet.events) and packet.events.t[0] <= 900_000 < packet.events.t[-1]
            yield replace(packet, triggers=np.array([(900_000, 1, 0)] * bool(inside), TRIGGER)), place

    monkeypatch.setattr(EventFile, "read", with_a_trigger)
    make("amed", take, tmp_path / "set"), make("h5", take, tmp_path / "take.h5")
    facts = json.loads((tmp_path / "set/sequence_0/sequence.json").read_text())
    with h5py.File(tmp_path / "take.h5") as file:
        assert (
            file["triggers"]["t"].tolist() == [900_000] == [t + facts["origin_t_us"] for t, _, _ in facts["triggers"]]
        )


def test_a_video_is_what_browsers_play(take, tmp_path):
    make("mp4", take, path := tmp_path / "take.mp4")
    with av.open(str(path)) as video:
        assert (video.streams.video[0].name, next(video.decode(video=0)).format.name) == ("h264", "yuv420p")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


@pytest.mark.parametrize("product", ["amed", "h5", "mp4", "frames"])
def test_an_interrupted_export_leaves_nothing(take, tmp_path, product):
    def interrupt(share):
        if share > 0.8:
            raise KeyboardInterrupt

    (tmp_path / "out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        make(product, take, tmp_path / f"out/result{Job(product).suffix}", progress=interrupt)
    assert not list((tmp_path / "out").iterdir())


@pytest.fixture
def shoot(take, tmp_path):
    for name in ("a", "b 撮影", "damaged", "rejected"):
        shutil.copytree(take, tmp_path / "takes" / name)
    (tmp_path / "takes/damaged/events.raw").write_bytes(b"nonsense")
    relabel(tmp_path / "takes/rejected", choice="reject")
    return tmp_path / "takes"


def statuses(manifest):
    return [result.status for result in manifest.takes]


def test_a_batch_survives_a_bad_take_and_resumes(shoot, take, tmp_path):
    out, job = tmp_path / "out", Job("amed")
    manifest = run_batch(job, shoot, out, ignore, ignore)
    assert statuses(manifest) == ["done", "done", "failed", "rejected"] and "no header" in manifest.takes[2].error
    stored = json.loads((out / "manifest.json").read_text("utf-8"))["takes"][1]
    assert (
        stored["take"]["verdict"]["good"] and stored["take"]["schedule"]["period"] == 1 and len(stored["sha256"]) > 40
    )
    assert all(hashlib.sha256((out / name).read_bytes()).hexdigest() == own for name, own in stored["sha256"].items())

    written = (out / "a").stat().st_mtime_ns
    shutil.copy(take / "events.raw", shoot / "damaged")
    assert statuses(run_batch(job, shoot, out, ignore, ignore, rejected=True)) == ["done"] * 4
    assert (out / "a").stat().st_mtime_ns == written
    with pytest.raises(UserError, match="other takes or options"):
        run_batch(Job("amed", fps=10), shoot, out, ignore, ignore)


def test_a_result_that_an_overwriting_run_left_is_never_taken_as_done(shoot, tmp_path):
    run_batch(Job("amed"), shoot, tmp_path / "out", ignore, ignore, rejected=True)
    run_batch(Job("amed", fps=5), shoot, tmp_path / "out", ignore, ignore, overwrite=True)
    manifest = run_batch(Job("amed", fps=5), shoot, tmp_path / "out", ignore, ignore, rejected=True)
    assert list(manifest.takes[3].sha256.values()) == list(manifest.takes[0].sha256.values())


def test_an_interrupted_batch_leaves_the_earlier_one(shoot, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    run_batch(Job("h5"), shoot, tmp_path / "out", ignore, ignore)
    before = contents(tmp_path / "out", hidden=False)
    with pytest.raises(KeyboardInterrupt):
        run_batch(Job("amed"), shoot, tmp_path / "out", ignore, interrupt, overwrite=True)
    assert contents(tmp_path / "out", hidden=False) == before


@needs_dask
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_a_batch_runs_on_a_cluster(shoot, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(
        1, 1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    ) as cluster:
        manifest = run_batch(
            Job("mp4", fps=5), shoot, tmp_path / "out", ignore, ignore, scheduler=cluster.scheduler_address
        )
    assert statuses(manifest) == ["done", "done", "failed", "rejected"] and (tmp_path / "out/a.mp4").exists()


def test_a_malformed_schedulers_address_is_refused(shoot, tmp_path):
    with pytest.raises(UserError, match="No Dask scheduler"):
        run_batch(Job("h5"), shoot, tmp_path / "out", ignore, ignore, scheduler="nonsense://")
    assert not (tmp_path / "out").exists()


def test_a_script_records_and_reads(tmp_path):
    with connect(camera="sim", size="96x64") as rig:
        take = rig.record(tmp_path, 1, period=0.8, name="../a/b: c", tags=["x"])
    assert take.path == tmp_path / "a_b_c_001" and take.verdict.good and take.labels.tags == ("x",)
    assert_same(take.motion_events(take.cycles[0]), motion_of(take.path, take.cycles[0]))
    assert_same(Events.join(list(take.events())), read_events(take.path / "events.raw"))
    assert [frame.picture.dtype for frame in take.keyframes()] == [np.float32] * 2
    assert {frame.picture.shape for frame in take.frames(fps=5, mode="live")} == {(64, 96)}
