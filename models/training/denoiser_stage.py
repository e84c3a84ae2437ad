"""Trains the denoiser, on openings alone."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.processing.keyframes import denoiser_input
from models.training import losses
from models.training.openings import opening_sample
from models.training.run import Run

_HELD_OUT, _BATCH, _CROP = 48, 16, 64


def train_denoiser(run: Run, network: nn.Module, photos: list[np.ndarray]) -> None:
    held_out = min(_HELD_OUT, run.recipe.openings)
    samples = run.film("openings", held_out + run.recipe.openings, partial(opening_sample, photos))
    parts = [len(denoiser_input.CHANNELS), *[len(denoiser_input.RESULTS)] * 2]

    def loss(_: int, rng: np.random.Generator) -> Tensor:
        channels, truth, visibility = run.batch(samples[held_out:], _BATCH, _CROP, rng).split(parts, 1)
        return losses.fidelity((network(channels) - truth) * visibility * 0.35)

    def validate() -> Tensor:
        channels, truth, _ = run.tensor(samples[:held_out]).split(parts, 1)
        rows = torch.stack([channels[:, 0], network(channels)[:, 0], truth[:, 0]])
        return ((rows - rows[-1].amax((1, 2), keepdim=True)) / 2.2).exp()

    run.optimise("denoiser", [network], run.recipe.denoiser_steps, loss, validate, muon=False)
