"""Fits the network that reads the sensor's response from an opening, and replaces the application's graph of it.

python -m models.training.response_fit PHOTOS [--openings N]
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import typer
from torch import Tensor

from capture_app.analysis.keyframes import response
from capture_app.analysis.keyframes.denoiser_input import OpeningLevels
from capture_app.analysis.keyframes.intensity import sample
from models.networks.compact import Response
from models.networks.export import Graph, write_graph
from models.training.openings import FilmedOpening, film_opening
from models.training.scenes import load_photos
from models.training.videos import load_videos

_BATCH, _STEPS, _HELD_OUT_EVERY = 64, 6000, 10
_INPUT_NOISE = 0.03  # No real sensor is quite like a simulated one.


def _samples(openings: Iterable[FilmedOpening]) -> list[Tensor]:
    """Returns the features, each bin's level and truth, and the suggested thresholds over the true ones."""
    rows = []
    for filmed in openings:
        levels = OpeningLevels(filmed.closing, filmed.opening, filmed.end_us, None)
        bins = response.by_bin(levels.key, np.vstack([levels.values, sample(filmed.midway)]))
        if (features := response.features(bins[:, :-1], levels.thresholds)) is not None:
            rows.append((features, bins[:, 0], bins[:, -1], np.divide(levels.thresholds[:2], filmed.thresholds[:2])))
    return [torch.tensor(np.array(column)).float() for column in zip(*rows, strict=True)]


def _errors(network: Response, features: Tensor, level: Tensor, true: Tensor, ratios: Tensor) -> Tensor:
    """Returns the error of the curve as events would count it out, that of the thresholds, and that of their ratio."""
    slopes, gain, asymmetry = (output.squeeze((1, 2, 3)) for output in network(features))
    off, on = ratios[:, 0] * gain * (-asymmetry).exp(), ratios[:, 1] * gain * asymmetry.exp()
    curve = torch.cat([0 * level[:, :1], (level.diff() * (slopes[:, 1:] + slopes[:, :-1]) / 2).cumsum(1)], 1)
    shares = torch.softmax(true / 4 + torch.tensor(np.diff(response.EDGES)).float().log() / 2, 1)
    error = curve / (on * off).sqrt()[:, None] - true
    error = error - (shares * error).sum(1, keepdim=True)
    parts = ((shares * error.square()).sum(1) + 1e-4).sqrt(), (on * off).log().abs() / 2, (on / off).log().abs()
    return torch.stack(parts).mean(1)


def fit(openings: Iterable[FilmedOpening], steps: int = _STEPS) -> tuple[Graph, np.ndarray]:
    """Also returns the errors on held-out openings, without the network and with it."""
    torch.manual_seed(0)
    samples = _samples(openings)
    held_out = torch.arange(len(samples[0])) % _HELD_OUT_EVERY == 0
    tested, trained = ([column[chosen] for column in samples] for chosen in (held_out, ~held_out))
    network = Response(planes := samples[0].shape[1])
    before = _errors(network, *tested)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.2, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps)
    for _ in range(steps):
        chosen = torch.randint(len(trained[0]), (_BATCH,))
        features, *rest = (column[chosen] for column in trained)
        optimiser.zero_grad()
        noisy = features + _INPUT_NOISE * torch.randn_like(features[:, :, :1])
        (_errors(network, noisy, *rest) @ torch.tensor([1, 0.2, 1])).backward()
        optimiser.step()
        schedule.step()
    errors = torch.stack([before, _errors(network, *tested)]).detach().numpy()
    return Graph(network, (), 1, response.OUTPUTS, planes=planes), errors


def main(photos: Path, openings: int = 4500) -> None:
    media, rng = (load_photos(photos), load_videos(photos)), np.random.default_rng(0)
    filmed = (film_opening(*media, rng) for _ in range(openings))
    graph, errors = fit(one.sometimes_without_closing(rng) for one in filmed if one)
    write_graph(graph, draft := response.GRAPH.with_suffix(".new"))
    draft.replace(response.GRAPH)
    print(f"Errors of the curve, the thresholds and their ratio: {errors[0].round(3)} fell to {errors[1].round(3)}.")


if __name__ == "__main__":
    typer.run(main)
