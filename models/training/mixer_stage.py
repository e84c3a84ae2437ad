"""Trains the mixer, on frames that the finished recurrent network has made from both ends of a window."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.flow_filter.mixing import (
    CHANNELS,
    GAINS,
    INPUTS,
    UNCERTAINTY,
    mixer_inputs,
    mixer_terms,
)
from capture_app.reconstruction.flow_filter.warp import compiled
from capture_app.reconstruction.frame import to_grey
from models.networks.layers import from_codes
from models.networks.quantise import Feeds
from models.training import losses
from models.training.clip_pass import ClipPass, PassOptions, finished_frames
from models.training.clips import Clip
from models.training.run import Run

_WINDOWS_AT_ONCE, _HELD_OUT_FRAMES = 8, 48
_TRUST = 0.5  # It learns its windows partly by heart. On new scenes, half of its corrections do better than all.


def mixer_samples(networks: nn.ModuleDict, clips: Sequence[Path], frames: int, rng: np.random.Generator) -> np.ndarray:
    """By frame, returns the mixer's CHANNELS and the truth, in 8 bits and at full size."""
    samples: dict[ClipPass, dict[int, dict[str, np.ndarray]]] = {}
    for index in rng.integers(len(clips), size=_WINDOWS_AT_ONCE):
        clip = Clip.load(clips[index])
        both = [ClipPass(clip, PassOptions(backward, True)) for backward in (False, True)]
        keyframes = {f"keyframe_{end}": one.start.picture for end, one in enumerate(both)}
        chosen = {frame: dict(keyframes) for frame in rng.choice(len(clip.truth), frames, replace=False).tolist()}
        samples |= dict.fromkeys(both, chosen)
    for one in finished_frames(networks, list(samples)):
        if sample := samples[one].get(one.frame):
            direction, uncertainty = "backward" if one.start.backward else "forward", one.filter.uncertainty()
            truth = sample.get("truth", 0) + one.start.tone.picture(one.truth()[0] + one.filter.white) / 2
            sample |= {direction: one.filter.picture(), "truth": truth}
            sample |= {
                f"{direction}_{name}": half.repeat(2, 0).repeat(2, 1)
                for name, half in zip(UNCERTAINTY, uncertainty, strict=True)
            }
    kept = (sample for chosen in list(samples.values())[::2] for sample in chosen.values())
    return np.array([[to_grey(sample[name]) for name in (*CHANNELS, "truth")] for sample in kept])


@compiled
def _prepare(pictures: np.ndarray, uncertainty: np.ndarray, inputs: np.ndarray, terms: np.ndarray) -> None:
    height, width = pictures.shape[2:]
    mean = np.empty((height, width), np.float32)
    for index in range(len(pictures)):
        mixer_inputs(pictures[index], uncertainty[index], (mean, inputs[index]), 0, height)
        for y in range(height):
            mixer_terms(y, pictures[index], uncertainty[index], mean, terms[index, y])


def _inputs_and_terms(samples: Tensor) -> tuple[Tensor, Tensor]:
    """The mean comes before the terms."""
    greys, (height, width) = samples.cpu().to(torch.uint8).numpy(), samples.shape[2:]
    inputs = np.empty((len(greys), INPUTS, height // 2, width // 2), np.uint8)
    terms = np.empty((len(greys), height, 1 + len(GAINS), width), np.float32)
    _prepare(greys[:, :4].copy(), greys[:, 4:8, ::2, ::2].copy(), inputs, terms)
    return from_codes(torch.from_numpy(inputs)).to(samples.device), torch.from_numpy(terms).to(samples.device)


def _mixed(mixer: nn.Module, samples: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the passes' mean, and the result."""
    inputs, terms = _inputs_and_terms(samples)
    weights = F.pixel_shuffle(mixer(inputs).float().contiguous(), 2) * samples.new_tensor(GAINS)[:, None, None]
    weights = weights.repeat_interleave(2, 3).transpose(1, 2)[:, :, None]
    return terms[:, :, 0], terms[:, :, 0] + (terms[:, :, 1:].unflatten(1, (-1, 2)) * weights).sum(3).flatten(1, 2)


def train_mixer(run: Run, networks: nn.ModuleDict, clips: Sequence[Path], unseen: Sequence[Path]) -> Feeds:
    """Returns some of its inputs."""
    recipe, mixer = run.recipe, networks["mix"]

    def frames(name: str, number: int, source: Sequence[Path]) -> np.ndarray:
        samples = run.film(name, number, partial(mixer_samples, networks, source, recipe.frames), parallel=False)
        return samples.reshape(-1, *samples.shape[2:])

    samples = frames("mixer's frames", -(-recipe.mixer_windows // _WINDOWS_AT_ONCE), clips)
    held_out = run.tensor(frames("mixer's held-out frames", 1, unseen)[:_HELD_OUT_FRAMES])

    def loss(_: int, rng: np.random.Generator) -> Tensor:
        batch = run.batch(samples, recipe.batch, recipe.crop, rng)
        first, last, truth = (batch[:, index] / 255 for index in (2, 3, -1))
        return losses.fidelity((_mixed(mixer, batch)[1] - truth) * losses.emphasis(truth, first, last))

    def validate() -> Tensor:
        return torch.stack(
            [held_out[:, 0] / 255, held_out[:, 1] / 255, *_mixed(mixer, held_out), held_out[:, -1] / 255]
        )

    run.optimise("mixer", [mixer], recipe.mixer_steps, loss, validate)
    for parameter in mixer.get_submodule("maps").parameters():
        parameter.data *= _TRUST
    return [{"planes": inputs[None].cpu().contiguous().numpy()} for inputs in _inputs_and_terms(held_out)[0]]
