import av
import cv2
import numpy as np
import pytest
import torch

from capture_app.analysis.keyframes import response
from capture_app.analysis.keyframes.denoiser_input import OpeningLevels
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.runtime.bundle import BUILT_IN
from capture_app.storage.source import Source
from drivers.errors import UserError
from models.networks.compact import Response, untrained_graphs
from models.networks.export import write_graph
from models.training import filter_stage, losses, mixer_stage, response_fit, run, stages
from models.training.openings import film_opening
from models.training.recipe import Recipe, read_recipe
from models.training.scenes import load_photos

STEPS = {"denoiser_steps": 3, "joint_steps": 6, "filtered_steps": 3, "mixer_steps": 3}
SAMPLES = {"openings": 2, "windows": 1, "filtered_windows": 1, "mixer_windows": 1, "batch": 1, "frames": 4, "crop": 32}
TINY = Recipe(perceptual_weight=0, bfloat16=False, **SAMPLES, **STEPS)


@pytest.fixture
def photos(tmp_path):
    torch.set_num_threads(1)  # Quicker for so little work.
    noise = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    cv2.imwrite(str(tmp_path / "photo.png"), cv2.resize(noise, (400, 400), interpolation=cv2.INTER_CUBIC))
    with av.open(tmp_path / "video.mp4", "w") as video:
        stream = video.add_stream("libx264", 25, width=160, height=160)
        picture = cv2.imread(str(tmp_path / "photo.png"))
        for shift in range(5):
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture[:160, shift : shift + 160].copy(), "bgr24")))
        video.mux(stream.encode(None))
    return tmp_path


def weights(folder):
    return torch.load(folder / "training/checkpoint.pt", weights_only=True)["weights"]


def quietly(steps, _):
    return steps


def test_an_interrupted_run_resumes_to_the_same_bundle(photos, take, monkeypatch):
    def interrupting(steps, label):
        for step in steps:
            if "recurrent" in label and step == 4:
                raise KeyboardInterrupt
            yield step

    monkeypatch.setattr(run, "_SAVE_EVERY", 0)
    monkeypatch.setattr(filter_stage, "ROUND_STEPS", 3)
    monkeypatch.setattr(mixer_stage, "_WINDOWS_AT_ONCE", 1)
    with pytest.raises(KeyboardInterrupt):
        stages.train(photos, photos / "resumed", TINY, interrupting)
    with pytest.raises(UserError, match="another recipe"):
        stages.train(photos, photos / "resumed", TINY.model_copy(update={"seed": 1}), quietly)
    stages.train(photos, photos / "resumed", TINY, quietly)
    monkeypatch.setattr(stages, "write_bundle", lambda *_, **__: None)
    monkeypatch.setattr(run.Run, "discard_samples", lambda _: None)
    stages.train(photos, photos / "straight", TINY, quietly)

    samples = photos / "straight/training/samples"
    trained, tested = (np.load(samples / f"mixer's {name}.npy")[0, 0, 2] for name in ("frames", "held-out frames"))
    assert (trained != tested).mean() > 0.5  # Their keyframes: the mixer is validated on another clip.
    torch.testing.assert_close(weights(photos / "resumed"), weights(photos / "straight"), rtol=0, atol=0)
    heads = ("denoise.head.0", "step.maps", "step.motion", "mix.maps")
    usual, filtered = (weights(photos / "resumed")[f"{step}.stem.weight"] for step in ("step", "step_filtered"))
    assert 0 < (usual - filtered).abs().max() < 0.01  # It is trained on from a copy.
    assert all(weights(photos / "resumed")[f"{head}.weight"].any() for head in heads)
    assert cv2.imread(str(photos / "resumed/training/mixer 000003.png")).std() > 10
    assert reconstruct(Source(take), photos / "out.mp4", load_method(str(photos / "resumed")), fps=5) > 10


def test_fine_tuning_changes_the_seeds_first_and_then_everything(photos, checkpoints, monkeypatch):
    seen = {}

    def watching(steps, label):
        yield from steps
        seen[label] = weights(photos / "tuned")

    monkeypatch.setattr(stages, "write_bundle", lambda *_, **__: None)
    recipe = TINY.model_copy(update={"pretraining_steps": 0, "seed_steps": 1, "joint_steps": 1, "frames": 2})
    stages.fine_tune(photos, photos / "tuned", recipe, watching, checkpoints[0])
    start = seen["Filming windows"]

    def changed(label):
        return {name.split(".")[0] for name, value in seen[label].items() if not value.equal(start[name])}

    assert changed("Training the seed") == {"seed", "seed_backward"}
    assert changed("Training the whole") == {"seed", "seed_backward", "step", "step_backward", "mix"}


def test_the_temporal_loss_minds_flicker_in_later_frames_only():
    truth = torch.rand(1, 1, 1, 32, 32, generator=torch.Generator().manual_seed(0)).expand(4, 1, 1, 32, 32)
    flicker = torch.tensor([0, 0.1, 0, 0]).view(4, 1, 1, 1, 1)
    assert losses.temporal(truth + 0.1 + flicker, truth) < 1e-3
    assert losses.temporal(truth + flicker.roll(2), truth) == pytest.approx(0.1, rel=0.05)


def test_a_recipe_is_read_or_refused_by_name(tmp_path):
    (path := tmp_path / "recipe.toml").write_text("\ufeffseed = 3\r\njoint_steps = 10\r\n", "utf-8")
    assert read_recipe(path, 4, False) == Recipe(seed=4, joint_steps=10)
    path.write_text("joint_step = 10")
    with pytest.raises(UserError, match="joint_step: Extra"):
        read_recipe(path, None, False)


def test_the_built_in_model_is_within_its_budget():
    from torch.utils.flop_counter import FlopCounterMode

    graph = untrained_graphs()["step"]
    channels, *others = graph.example(720 // graph.multiple, 1280 // graph.multiple).values()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        graph.network(channels, others)
    assert counter.get_total_flops() / 2 < 2.2e9  # Of 8-bit integers, which take about a third of the time.
    assert sum(path.stat().st_size for path in BUILT_IN.rglob("*")) < 5e6


def test_the_response_fit_learns_its_openings_and_carries_over_to_others(photos, monkeypatch):
    """So few openings teach nothing general, so for the held-out ones all get a sensor that is alike in one way."""
    monkeypatch.setattr(response_fit, "_HELD_OUT_EVERY", 3)
    rng, media = np.random.default_rng(0), (load_photos(photos), [])
    openings = [one for one in (film_opening(*media, rng) for _ in range(12)) if one]
    few = response_fit._samples(openings[:4])
    trained = [column[torch.arange(len(column)) % 3 > 0] for column in few]
    graph = response_fit.fit(openings[:4], steps=150)[0]
    untrained = Response(graph.planes)
    assert response_fit._errors(graph.network, *trained)[0] < 0.5 * response_fit._errors(untrained, *trained)[0]

    write_graph(graph, photos / "response.onnx")
    monkeypatch.setattr(response, "GRAPH", photos / "response.onnx")
    levels = OpeningLevels(*openings[1][:3], None)
    expected = graph.network(response_fit._samples(openings[1:2])[0])[0].detach().flatten()
    slopes = response.estimate_response(levels.key, levels.values, levels.thresholds).slopes
    np.testing.assert_allclose(slopes, expected, rtol=1e-4)

    lopsided = [one._replace(thresholds=one.thresholds.scaled(1, 0.2)) for one in openings]
    before, after = response_fit.fit(lopsided, steps=150)[1]
    assert after[2] < 0.5 * before[2]
