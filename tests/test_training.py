import cv2
import numpy as np
import torch

from capture_app.reconstruction.bundle import BUILT_IN
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Source
from models.compact import MULTIPLE, STATE_CHANNELS, Step
from models.train import Recipe, train


def test_a_trained_bundle_runs_in_the_app(tmp_path, take):
    torch.set_num_threads(1)  # Quicker for so little work.
    noise = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    cv2.imwrite(str(tmp_path / "photo.png"), cv2.resize(noise, (400, 400), interpolation=cv2.INTER_CUBIC))
    train(tmp_path, tmp_path / "bundle", Recipe(effort=0.001), lambda steps, _: steps)
    weights = torch.load(tmp_path / "bundle/weights.pt", weights_only=True)
    assert all(weights[f"{stage}.head.0.weight"].abs().sum() > 0 for stage in ("denoise", "step", "mix"))
    assert reconstruct(Source(take), tmp_path / "out.mp4", Model(str(tmp_path / "bundle")), fps=5) > 10


def test_the_built_in_model_is_within_its_budget():
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, torch.no_grad():
        Step()(torch.zeros(1, 4, 720, 1280), [torch.zeros(1, STATE_CHANNELS, 720 // MULTIPLE, 1280 // MULTIPLE)])
    assert counter.get_total_flops() / 2 < 1.1e9
    assert sum(path.stat().st_size for path in BUILT_IN.rglob("*")) < 5e6
