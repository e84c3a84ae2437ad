"""Trains the compact model on the simulator, one stage after the other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.keyframes import evidence
from models.compact import Compact
from models.export import check_unused, write_bundle
from models.samples import SIZE, Direction, Window, opening_sample, window_sample
from models.scenes import load_photos

WEIGHTS = "weights.pt"

Sample = TypeVar("Sample")
Track = Callable[[range, str], Iterable[int]]  # Wraps a loop in a progress display.

_CROP = 64


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    effort: float = 1.0  # Scales the numbers of samples and of steps.
    bfloat16: bool = False

    def scaled(self, number: int) -> int:
        return max(round(number * self.effort), 2)


def _picture_loss(error: Tensor) -> Tensor:
    edges = error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()
    return error.abs().mean() + 0.4 * edges + 4 * error.square().mean()


def _tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).float().contiguous(memory_format=torch.channels_last)


class Trainer:
    def __init__(self, photos: Path, recipe: Recipe, track: Track) -> None:
        torch.manual_seed(recipe.seed)
        self.model = Compact()
        self._photos, self._recipe, self._track = load_photos(photos), recipe, track
        self._rng = np.random.default_rng(recipe.seed)

    def train_denoiser(self) -> None:
        samples = self._collect("Filming openings", 4000, lambda: opening_sample(self._photos, self._rng))

        def loss() -> Tensor:
            batch = _tensor(np.stack([self._view()(sample) for sample in self._pick(samples, 16)]))
            planes, levels, visibility = batch.split([len(evidence.PLANES), *[len(evidence.RESULTS)] * 2], 1)
            return _picture_loss((self.model.denoise(planes) - levels) * visibility * 0.35)

        self._optimise("Training the denoiser", [self.model.denoise], 24_000, loss)

    def film_windows(self) -> list[Window]:
        @torch.no_grad()
        def denoise(planes: np.ndarray) -> np.ndarray:
            return self.model.denoise(_tensor(planes[None]))[0].contiguous().numpy()

        return self._collect("Filming windows", 2000, lambda: window_sample(self._photos, denoise, self._rng))

    def train_step(self, windows: list[Window]) -> None:
        directions = [direction for window in windows for direction in (window.forward, window.backward)]

        def loss() -> Tensor:
            views = [self._crop(direction, self._view()) for direction in self._pick(directions, 8)]
            return _picture_loss(self._run(views) - torch.from_numpy(np.stack([view.truth for view in views], 1)))

        self._optimise("Training the recurrent step", [self.model.seed, self.model.step], 30_000, loss)

    def train_mixer(self, windows: list[Window]) -> None:
        samples = [self._mixer_sample(windows[index]) for index in self._track(range(len(windows)), "Running passes")]

        def loss() -> Tensor:
            frames = (sample[self._rng.integers(len(sample))] for sample in self._pick(samples, 24))
            batch = _tensor(np.stack([self._view()(frame) for frame in frames]))
            return _picture_loss(self.model.mix(batch[:, :-1]) - batch[:, -1:])

        self._optimise("Training the mixer", [self.model.mix], 8000, loss)

    @torch.no_grad()
    def _mixer_sample(self, window: Window) -> np.ndarray:
        """Returns the MIX planes and the truth, by frame."""
        forward, backward = window.forward, window.backward
        pictures = self._run([forward, backward]).numpy()
        time = window.time[:, None, None, None]
        planes = np.broadcast_arrays(
            *(pictures[:, 0], pictures[::-1, 1]),
            *(forward.keyframe, backward.keyframe),
            *(forward.planes[:, -1:], backward.planes[::-1, -1:]),
            time,
            (1 - time) * forward.truth + time * backward.truth[::-1],
        )
        return np.concatenate(planes, 1).astype(np.float16)

    def _run(self, directions: list[Direction]) -> Tensor:
        """Returns the pictures by frame, then by direction."""
        state = self.model.seed(_tensor(np.stack([direction.keyframe for direction in directions])))
        pictures = []
        for planes in np.stack([direction.planes for direction in directions], 1):
            picture, state = self.model.step(_tensor(planes), [state])
            pictures.append(picture)
        return torch.stack(pictures)

    def _collect(self, label: str, number: int, make: Callable[[], Sample | None]) -> list[Sample]:
        samples: Iterator[Sample] = (sample for _ in count() if (sample := make()) is not None)
        return [sample for _ in self._track(range(self._recipe.scaled(number)), label) for sample in islice(samples, 1)]

    def _optimise(self, label: str, networks: list[nn.Module], steps: int, loss: Callable[[], Tensor]) -> None:
        parameters = [parameter for network in networks for parameter in network.parameters()]
        for parameter in parameters:
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        steps = self._recipe.scaled(steps)
        optimiser = torch.optim.AdamW(parameters, lr=2e-3, betas=(0.9, 0.99), weight_decay=0.01, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min((step + 1) / 100, 1.0, 1.6 * (1 - step / steps))
        )
        for _ in self._track(range(steps), label):
            optimiser.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=self._recipe.bfloat16):
                value = loss()
            value.backward()
            nn.utils.clip_grad_norm_(parameters, 0.2)
            optimiser.step()
            schedule.step()

    def _pick(self, samples: Sequence[Sample], number: int) -> list[Sample]:
        return [samples[index] for index in self._rng.integers(len(samples), size=number)]

    def _view(self) -> Callable[[np.ndarray], np.ndarray]:
        """Returns a random crop with a random mirroring."""
        top, left = (self._rng.integers(side - _CROP + 1) for side in SIZE.shape)
        down, across, turned = self._rng.choice([-1, 1], 3)

        def view(planes: np.ndarray) -> np.ndarray:
            crop = planes[..., top : top + _CROP, left : left + _CROP][..., ::down, ::across]
            return crop.swapaxes(-1, -2) if turned > 0 else crop

        return view

    @staticmethod
    def _crop(direction: Direction, view: Callable[[np.ndarray], np.ndarray]) -> Direction:
        return Direction(view(direction.planes), view(direction.truth), view(direction.keyframe))


def train(photos: Path, out: Path, recipe: Recipe, track: Track) -> None:
    check_unused(out)
    trainer = Trainer(photos, recipe, track)
    trainer.train_denoiser()
    windows = trainer.film_windows()
    trainer.train_step(windows)
    trainer.train_mixer(windows)
    out.mkdir(parents=True, exist_ok=True)
    torch.save(trainer.model.state_dict(), out / WEIGHTS)
    description = f"Compact AE2VID, trained on the simulator (seed {recipe.seed}, effort {recipe.effort})"
    write_bundle(trainer.model.graphs(), out, description=description)
