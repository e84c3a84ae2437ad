"""Learns the thresholds, and a confidence for each event."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from models.fit.spline import chain, exposed
from models.fit.tracks import EventGroups, Tracks

GLOBAL_ITERATIONS, TILE_ITERATIONS = 1000, 30

_THRESHOLD_LIMITS = 0.01, 1.8
_DARK_LIMITS = 1e-4, 0.2
_GAMMA_GAIN = 20  # The weights are stored this much smaller, which raises their learning rate.
_LEVEL_SIGMA, _DISTRUST_COST = 0.12, 64
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


class SensorParameters(nn.Module):
    """What all pixels share. Each pair is for OFF, then ON."""

    def __init__(self, dark: float) -> None:
        """`dark` is a first guess at what the pixels see in darkness, as a share of white. A 0 stays 0."""
        super().__init__()
        self.thresholds = nn.Parameter(torch.full((2,), 0.15))
        self.omega, self.beta = nn.Parameter(torch.ones(2)), nn.Parameter(torch.zeros(2))
        self.dark_gain, self.usual_dark = nn.Parameter(torch.zeros(())), dark

    @property
    def dark(self) -> Tensor:
        return (self.usual_dark * (3 * self.dark_gain).exp()).clamp(*_DARK_LIMITS) * bool(self.usual_dark)

    def confidences(self, on: Tensor, weights: Tensor) -> Tensor:
        """They are 1 at first, and may fall to 0 or rise to 1.37."""
        gamma = 1 + _GAMMA_GAIN * weights
        return torch.sigmoid(_by_polarity(self.omega, on) * gamma + _by_polarity(self.beta, on)) / 0.7310586

    def steps(self, on: Tensor, confidences: Tensor) -> Tensor:
        return _by_polarity(self.thresholds * torch.tensor([-1, 1]), on) * confidences


def _by_polarity(pair: Tensor, on: Tensor) -> Tensor:
    return pair[0] + (pair[1] - pair[0]) * on


def learning_rate(iteration: int, iterations: int) -> float:
    """The supplement's schedule, squeezed into any number of iterations."""
    place = iteration * 999 / max(iterations - 1, 1)
    if place < 100:
        return 1e-2 * (place / 100 if iteration else 1)
    return 1e-3 + 9e-3 * (1 - (place - 100) / 900) ** 1.5


def bends(tracks: Tracks, steps: Tensor, sensor: SensorParameters) -> Tensor:
    """By how much the chain must be bent to get from each exposure to the next. Clipped ones give 0."""
    missed = (tracks.light + sensor.dark).log() - exposed(tracks, chain(tracks, steps))
    light = (tracks.light[:, 1:] + tracks.light[:, :-1]) / 2
    scale = (light + sensor.dark) / (light + sensor.usual_dark)  # Or a higher dark level would shrink every error.
    return missed.diff(dim=1) * scale * ~(tracks.clipped[:, 1:] | tracks.clipped[:, :-1])


class _Adam:
    """PyTorch's own class would first load its compiler, which takes seconds."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self._states = [(one, torch.zeros_like(one), torch.zeros_like(one), torch.zeros(())) for one in parameters]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses up the gradients."""
        states = [(*state, state[0].grad) for state in self._states if state[0].grad is not None]
        parameters, means, squares, steps, gradients = map(list, zip(*states, strict=True))
        adam(parameters, gradients, means, squares, [], steps, fused=True, lr=rate, **_ADAM)
        for parameter in parameters:
            parameter.grad = None


def solve(
    sensor: SensorParameters,
    tiles: Sequence[EventGroups],
    shared: bool,
    confident: bool,
    progress: Callable[[float], None],
) -> list[Tensor]:
    """Returns each group's step. With `shared` the sensor is learnt too. With `confident`, confidences stay 1."""
    iterations = GLOBAL_ITERATIONS if shared else 0 if confident else TILE_ITERATIONS
    weights = [torch.zeros(len(tile.sizes), requires_grad=not confident) for tile in tiles]
    optimiser = _Adam([*weights, *sensor.requires_grad_(shared).parameters()])

    def confidences(tile: Tracks, own: Tensor) -> Tensor:
        return torch.ones_like(own) if confident else sensor.confidences(tile.on, own)

    for iteration in range(iterations):
        for (tile, sizes, _), own in zip(tiles, weights, strict=True):
            trust = confidences(tile, own)
            steps = sizes * sensor.steps(tile.on, trust)
            linearity = (1 + (bends(tile, steps, sensor) / _LEVEL_SIGMA).square()).sqrt()
            # Without the threshold, large ones would be cheap to trim, and grow. With its square, they would shrink.
            distrust = _DISTRUST_COST * _by_polarity(sensor.thresholds, tile.on) * (trust - 1).square()
            (2 * linearity.sum() + (sizes * distrust).sum()).backward()
        optimiser.step(learning_rate(iteration, iterations))
        sensor.thresholds.data.clamp_(*_THRESHOLD_LIMITS)
        progress((iteration + 1) / iterations)
    with torch.no_grad():
        return [sensor.steps(tile.on, confidences(tile, own)) for (tile, *_), own in zip(tiles, weights, strict=True)]
