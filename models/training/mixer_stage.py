"""Trains the mixer, on frames that the finished recurrent network has made from both ends of a window."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.reconstruction.channels import FUSED_MIX
from capture_app.reconstruction.frame import to_grey
from models.training import losses
from models.training.clip_pass import ClipPass, PassOptions, finished_frames
from models.training.clips import Clip
from models.training.run import Run

_WINDOWS_AT_ONCE, _HELD_OUT_FRAMES = 8, 48


def mixer_samples(networks: nn.ModuleDict, clips: Sequence[Path], frames: int, rng: np.random.Generator) -> np.ndarray:
    """By frame, returns the mixer's channels and the truth, in 8 bits."""
    samples: dict[ClipPass, dict[int, dict[str, np.ndarray]]] = {}
    for index in rng.integers(len(clips), size=_WINDOWS_AT_ONCE):
        clip = Clip.load(clips[index])
        both = [ClipPass(clip, PassOptions(backward, True)) for backward in (False, True)]
        keyframes = {f"keyframe_{end}": one.start.picture for end, one in enumerate(both)}
        chosen = {frame: dict(keyframes) for frame in rng.choice(len(clip.truth), frames, replace=False).tolist()}
        samples |= dict.fromkeys(both, chosen)
    for one in finished_frames(networks, list(samples)):
        if sample := samples[one].get(one.frame):
            direction = "backward" if one.start.backward else "forward"
            truth = sample.get("truth", 0) + one.start.tone.picture(one.truth()[0] + one.fusion.white) / 2
            sample |= {direction: one.fusion.picture(), "truth": truth, **one.fusion.mixer_channels()}
    kept = (sample for chosen in list(samples.values())[::2] for sample in chosen.values())
    return np.array([[to_grey(sample[name]) for name in (*FUSED_MIX, "truth")] for sample in kept])


def train_mixer(run: Run, networks: nn.ModuleDict, clips: Sequence[Path]) -> None:
    recipe, mixer = run.recipe, networks["mix"]
    number = 1 + -(-recipe.mixer_windows // _WINDOWS_AT_ONCE)
    samples = run.film("mixer's frames", number, partial(mixer_samples, networks, clips, recipe.frames), parallel=False)
    held_out, samples = samples[0, :_HELD_OUT_FRAMES], samples[1:].reshape(-1, *samples.shape[2:])

    def loss(_: int, rng: np.random.Generator) -> Tensor:
        channels, truth = (run.batch(samples, recipe.batch, recipe.crop, rng) / 255).split(len(FUSED_MIX), 1)
        weights = losses.emphasis(truth, channels[:, 2:3], channels[:, 3:4])
        return losses.fidelity((mixer(channels).float() - truth) * weights)

    def validate() -> Tensor:
        channels, truth = (run.tensor(held_out) / 255).split(len(FUSED_MIX), 1)
        return torch.stack([channels[:, 0], channels[:, 1], mixer(channels)[:, 0], truth[:, 0]])

    run.optimise("mixer", [mixer], recipe.mixer_steps, loss, validate)
