import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from benchmarks.quality import unseen_photos
from capture_app.analysis.keyframes.maker import KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.cli import app
from capture_app.reconstruction.flow_filter.filter_pass import FILTERED_STEP
from capture_app.reconstruction.flow_filter.method import FlowFilter
from capture_app.reconstruction.flow_filter.quantised import INPUT_STEP, ZERO_CODE
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.runtime.bundle import BUILT_IN
from drivers.errors import UserError
from drivers.formats.events import Size
from drivers.sim.scene import open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot, write_raw
from models.networks.compact import trained_graphs
from models.networks.export import networks_of
from models.networks.layers import to_codes
from models.training import adapt
from models.training.clip_pass import ClipPass, PassOptions, typical_inputs, with_step
from models.training.clips import window_items
from models.training.filming import film_clip
from models.training.recorded_rig import RecordedRig
from tests.reconstruction.test_flow_filter import EARLIER_BUNDLE

SIZE = Size(90, 60)


def recording(path, cycles, trail_us=0):
    openings, sensor = [0.3 + 0.9 * cycle for cycle in range(cycles + 1)], SensorModel(trail_us=trail_us)
    packets = shoot(SIZE, open_scene("demo", SIZE), iris_curve(openings), openings[-1] + 0.4, sensor)
    return write_raw(path, SIZE, packets)


@pytest.mark.parametrize("graph", ["step", "step_filtered"])
def test_the_shipped_weights_are_those_of_the_graphs(model, graph):
    """The graph computes in integers, so it is only near."""
    networks, filtered = with_step(networks_of(trained_graphs("compact")), graph), graph != "step"
    clip = film_clip(unseen_photos(), [], model.denoise, np.random.default_rng(0), filtered=filtered)
    inputs = list(typical_inputs(networks, [ClipPass(clip, PassOptions())]))[-1]
    planes, context, state = inputs.values()
    channels = (planes[0] / INPUT_STEP + ZERO_CODE).astype(np.uint8)
    codes, flows, _ = model.networks.run(FILTERED_STEP if filtered else "step", channels, context[0], state[0])
    with torch.no_grad():
        maps, true_flows, _ = networks["step"](torch.tensor(planes), [torch.tensor(context), torch.tensor(state)])
    assert np.abs(codes - to_codes(maps)[0].numpy().astype(int)).mean() < 2
    assert np.abs(flows - true_flows[0].numpy()).mean() < 0.05


@pytest.mark.parametrize("rate", [0.0, 2.0])
def test_adapting_reports_held_out_cycles_and_admits_no_gain(rate, tmp_path, monkeypatch):
    """Without learning the scores are the same, and a reckless rate makes them worse."""
    torch.set_num_threads(1)
    monkeypatch.setattr(adapt, "_RATE", rate)
    monkeypatch.setattr(adapt, "_BATCH", 2)
    command = ["model", "adapt", str(recording(tmp_path / "a.raw", 4)), "--out", str(tmp_path / "out"), "--steps", "4"]
    result = CliRunner().invoke(app, command + ["--json"] * bool(rate), catch_exceptions=False)
    assert isinstance(load_method(str(tmp_path / "out")), FlowFilter)
    if not rate:
        assert "Trained on 3 cycles" in result.stdout and "There is no gain" in result.stdout
        return
    report = json.loads(result.stdout)
    assert len(report["before"]) == 1 and report["gain_db"] < -0.5 and not report["gained"]


def test_adapting_to_filtered_takes_changes_only_their_step(tmp_path, monkeypatch):
    monkeypatch.setattr(adapt, "_BATCH", 2)
    adapt.adapt([recording(tmp_path / "a.raw", 3, 100_000)], tmp_path / "out", "compact", 2, 0, lambda steps, _: steps)
    graphs = (tmp_path / "out").glob("*.onnx")
    changed = [path.stem for path in graphs if path.read_bytes() != (BUILT_IN / "compact" / path.name).read_bytes()]
    assert changed == ["step_filtered"]


def test_adapting_refuses_what_it_cannot_use(tmp_path_factory):
    folder = tmp_path_factory.mktemp("takes")  # Apart from the cache.
    few, quietly = [recording(folder / "a.raw", 2)], lambda steps, _: steps
    with pytest.raises(UserError, match="3 good cycles or more, and there are 2"):
        adapt.adapt(few, folder / "out", "compact", 1, 0, quietly)
    with pytest.raises(UserError, match="Start from compact"):
        adapt.adapt(few, folder / "out", str(EARLIER_BUNDLE), 1, 0, quietly)
    with pytest.raises(UserError, match="not an empty folder"):
        adapt.adapt(few, folder, "compact", 1, 0, quietly)
    assert list(folder.iterdir()) == few


def test_a_recordings_noise_and_thresholds_are_measured(model):
    sensor, rig = SensorModel(on_threshold=0.35, off_threshold=0.35, noise_hz=4, noise_on_share=0.75), RecordedRig()
    packets = shoot(SIZE, open_scene("demo", SIZE), iris_curve([0.3, 2.3]), 2.7, sensor)
    for window in window_items(AperturePipeline(SIZE, 30, KeyframeMaker(model.denoise)).run(packets)):
        rig.add(window)
    rng = np.random.default_rng(0)
    draws = [rig.sensor(rng) for _ in range(30)]
    for name in "noise_hz", "noise_on_share", "on_threshold":
        assert np.mean([draw[name] for draw in draws]) == pytest.approx(getattr(sensor, name), rel=0.25), name
