"""Trains the denoiser, on openings alone."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.analysis.keyframes import denoiser_input
from models.networks.quantise import Feeds
from models.training import losses
from models.training.openings import denoiser_sample, film_opening
from models.training.run import Run
from models.training.videos import Video

_HELD_OUT, _BATCH, _CROP = 48, 16, 64
_PARTS = [len(denoiser_input.CHANNELS), *[len(denoiser_input.RESULTS)] * 2]


def train_denoiser(run: Run, network: nn.Module, photos: Sequence[np.ndarray], videos: Sequence[Video]) -> Feeds:
    """Returns some of its inputs."""

    def film(rng: np.random.Generator) -> np.ndarray | None:
        filmed = film_opening(photos, videos, rng)
        return denoiser_sample(filmed.sometimes_without_closing(rng)) if filmed else None

    held_out = min(_HELD_OUT, run.recipe.openings)
    samples = run.film("openings", held_out + run.recipe.openings, film)

    @torch.compile(dynamic=False, disable=not run.recipe.compile)
    def loss_of(batch: Tensor) -> Tensor:
        channels, truth, visibility = batch.split(_PARTS, 1)
        return losses.fidelity((network(channels) - truth) * visibility * 0.35)

    def loss(_: int, rng: np.random.Generator) -> Tensor:
        return loss_of(run.batch(samples[held_out:], _BATCH, _CROP, rng))

    def validate() -> Tensor:
        channels, truth, _ = run.tensor(samples[:held_out]).split(_PARTS, 1)
        rows = torch.stack([channels[:, 0], network(channels)[:, 0], truth[:, 0]])
        return ((rows - rows[-1].amax((1, 2), keepdim=True)) / 2.2).exp()

    run.optimise("denoiser", [network], run.recipe.denoiser_steps, loss, validate)
    return [{"planes": sample[None, : _PARTS[0]].astype(np.float32)} for sample in samples[:held_out]]
