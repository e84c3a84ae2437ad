import json
import shutil

import cv2
import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

from capture_app.analysis import analyser
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.cli import app
from capture_app.reconstruction.offline import reconstruct
from capture_app.storage.source import Source
from drivers.datasets.folders import read_table
from drivers.errors import FormatError
from drivers.formats.events import Events, Size
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot
from tests.bench import RELEASED

TABLE = [[0.5, 1, 2, 1], [0.75, 3, 4, -1]]


@pytest.mark.parametrize(
    "text",
    [
        "0.5 1 2 1\n0.75 3 4 -1\n",
        "\ufeff# t x y p\r\n5.0e-01\t1\t2\t1\r\n\r\n 0.75  3 4 −1",
        'Events of take 3\n"t","x","y","p"\n"0.5","1","2","1"\n0.75,3,4,-1,\n,,,\n',
        "t,x,y,p,note\n0.5,1,2,1,checked\n0.75,3,4,-1,\n",
        "t;x;y;p\n0,5;1;2;1\n0,75;3;4;-1\n",
        "x,y,polarity,timestamp (s)\n1,2,1,0.5\n3,4,-1,0.75\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (path := tmp_path / "a.txt").write_bytes(text.encode())
    assert np.transpose(read_table(path)).tolist() == TABLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n/a 2 3 1\n2 3 4 1\n", "line 1"),
        ("t,x,y,p\n#DIV/0!,2,3,1\n2,3,4,1\n", "line 2"),
        ("1.500;2;3;1\n", "fraction or thousands"),
        ("1 2 3 1\n2 3 4\n", "line 2 is '2 3 4'"),
        ("1 2 1 400\n", "not a polarity"),
        ("1 2 3\n", "line 1 is '1 2 3'"),
    ],
)
def test_bad_tables_are_named(tmp_path, text, message):
    (path := tmp_path / "a.txt").write_text(text)
    with pytest.raises(FormatError, match=message):
        read_table(path)


def frames(source, model, out, **options):
    reconstruct(source, out, model, **options)
    return np.array([cv2.imread(str(path), 0) for path in sorted((out / "frames").iterdir())], int)


@pytest.mark.parametrize("live", [False, True])
def test_a_sequence_gives_one_frame_a_file_in_any_unit_and_naming(model, tmp_path, live):
    copy = shutil.copytree(RELEASED / "sequence", tmp_path / "copy")
    for number, path in enumerate(sorted((copy / "events").iterdir()), 8):
        np.savetxt(
            path.with_name(f"{number}.txt"),
            np.transpose(read_table(path)) * [1e-6, 1, 1, 2] - [0, 0, 0, 1],
            "%.6f %d %d %d",
        )
        path.unlink()
    original = frames(Source(RELEASED / "sequence"), model, tmp_path / "a", live=live)
    assert len(original) == 5 and (np.diff(np.loadtxt(tmp_path / "a/timestamps.txt")) > 0).all()
    np.testing.assert_array_equal(frames(Source(copy), model, tmp_path / "b", live=live), original)


def test_a_sequence_without_its_second_keyframe_is_named(tmp_path):
    copy = shutil.copytree(RELEASED / "sequence", tmp_path / "copy")
    (copy / "frames/frame_1.png").unlink()
    with pytest.raises(FormatError, match=r"lacks .*frame_1\.png"):
        Source(copy)


def test_a_real_davis_file(data, model, tmp_path):
    source = Source(data / "davis/davis346.aedat4", keyframe_every=25)
    report = RecordingIndex(source).run().report()
    assert [report[key] for key in ("width", "events", "on_events", "first_t_us", "last_t_us")] == [
        *(346, 78_830, 41_257, 1_589_163_147_368_868, 1_589_163_149_728_813)
    ]
    assert len(frames(source, model, tmp_path, fps=10)) == 23
    keyframes = [cv2.imread(str(path), 0) for path in sorted((tmp_path / "keyframes").iterdir())]
    np.testing.assert_array_equal(keyframes, np.array(list(source.dataset.pictures()))[[0, 25, 50, 58]])


@pytest.fixture(scope="module")
def benchmarks(tmp_path_factory):
    """One simulated clip in the layouts of HQF and of EvAid."""
    folder, size = tmp_path_factory.mktemp("benchmarks"), Size(192, 168)
    scene, times = open_scene("demo", size), np.arange(0, 520_000, 40_000)
    events = Events.join([packet.events for packet in shoot(size, scene, iris_curve([]), 0.5)])
    pictures = [np.round(255 * scene.render(t / 1e6) ** (1 / 2.2)).astype(np.uint8) for t in times]
    with h5py.File(folder / "clip.h5", "w") as file:
        for name, column in zip(("ts", "xs", "ys", "ps"), (events.t / 1e6, *events.columns[1:]), strict=True):
            file[f"events/{name}"] = column
        for index, picture in enumerate(pictures):
            file.create_dataset(f"images/image{index:09d}", data=picture).attrs["timestamp"] = times[index] / 1e6
    for name in ("gt", "event"):
        (folder / "clip" / name).mkdir(parents=True)
    (folder / "clip/shape.txt").write_text("192 168\n")
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f"clip/gt/{index:06d}.png"), picture)
        if index:
            part = events.split(times[index])[0].split(times[index - 1])[1]
            np.savetxt(folder / f"clip/event/{index:06d}.txt", np.transpose(part.columns), "%d")
    return folder


def evaluate(*arguments):
    result = CliRunner().invoke(app, ["evaluate", *map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def test_evaluate_scores_a_folder_of_both_layouts(benchmarks):
    rows = evaluate(benchmarks, "--window", 5)["sources"]
    assert [row["frames"] for row in rows] == [12, 12]
    for row in rows:
        assert 0 < row["mse"] < 0.03 and 0.6 < row["ssim"] < 1 and 0.7 < row["ms_ssim"] < 1


def test_evaluate_reads_its_cycles_from_the_cache_unless_the_seed_differs(benchmarks, monkeypatch):
    command = benchmarks / "clip.h5", "--window", 4, "--mode", "live"
    first, other = (evaluate(*command, "--seed", seed)["mean"] for seed in (0, 1))
    monkeypatch.delattr(analyser, "pipeline_for")
    assert evaluate(*command)["mean"] == first != other


def test_evaluate_scores_a_simulated_take_against_its_scene(take):
    full, live = (evaluate(take, "--mode", mode)["mean"] for mode in ("full", "live"))
    assert full["mse"] < live["mse"] < 0.003 and full["ms_ssim"] is None


def test_lpips_takes_vggs_weights_and_ranks_damage(monkeypatch, tmp_path):
    import torch
    from safetensors.torch import save_file
    from torchvision.models.vgg import cfgs, make_layers

    from models.evaluation import metrics

    torch.manual_seed(0)
    features = make_layers(cfgs["D"])
    save_file(features.state_dict(prefix="features."), tmp_path / "vgg.safetensors")
    monkeypatch.setattr(metrics, "hf_hub_download", lambda *_, local_files_only: tmp_path / "vgg.safetensors")
    network, truth = metrics.load_lpips(download=False), open_scene("demo", Size(64, 64)).render(0) ** 0.45
    assert torch.equal(network.net.slice5[-2].weight, features[28].weight)
    scores = [metrics.score(cv2.blur(truth, (side, side)), truth, network)["lpips"] for side in (1, 3, 9)]
    assert scores[0] == 0 < scores[1] < scores[2]
