"""What is trained, in which order, against what."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.processing.keyframes import denoiser_input
from capture_app.reconstruction import channels, voxels
from capture_app.reconstruction.runtime import Model
from drivers.errors import UserError
from models.evaluation.metrics import load_lpips
from models.networks import compact
from models.networks.export import Graph, write_bundle
from models.networks.released.checkpoints import reconstruction_graphs
from models.training import losses
from models.training.openings import opening_sample
from models.training.recipe import Recipe
from models.training.run import Run, Track
from models.training.scenes import load_photos, spread
from models.training.windows import window_sample

_HELD_OUT = 48
_AGED_SHARE, _OLDEST = 0.2, 60
_DENOISER_BATCH, _DENOISER_CROP = 16, 64


@torch.no_grad()
def _denoise(network: nn.Module, channels: np.ndarray) -> np.ndarray:
    return network(torch.from_numpy(channels[None]))[0].contiguous().numpy()


def _denoise_built_in(channels: np.ndarray) -> np.ndarray:
    return Model(threads=1).denoise(channels)


class Trainer:
    def __init__(self, graphs: Mapping[str, Graph], recipe: Recipe, run: Run, vgg: nn.Module | None) -> None:
        self._graphs, self._recipe, self._run, self._vgg = graphs, recipe, run, vgg and vgg.to(run.device)
        self._takes_voxels = graphs["step"].channels == voxels.CHANNELS
        self._held_out = min(_HELD_OUT, recipe.windows)

    def train_denoiser(self, photos: list[np.ndarray]) -> None:
        network, recipe = self._graphs["denoise"].network, self._recipe
        samples = self._run.film("openings", self._held_out + recipe.openings, partial(opening_sample, photos))
        parts = [len(denoiser_input.CHANNELS), *[len(denoiser_input.RESULTS)] * 2]

        def loss(_: int, rng: np.random.Generator) -> Tensor:
            channels, log_intensity, visibility = self._batch(samples, _DENOISER_BATCH, _DENOISER_CROP, rng).split(
                parts, 1
            )
            return losses.fidelity((network(channels) - log_intensity) * visibility * 0.35)

        def validate() -> Tensor:
            channels, log_intensity, _ = self._tensor(samples[: self._held_out]).split(parts, 1)
            rows = torch.stack([channels[:, 0], network(channels)[:, 0], log_intensity[:, 0]])
            return ((rows - rows[-1].amax((1, 2), keepdim=True)) / 2.2).exp()

        self._run.optimise("denoiser", [network], recipe.denoiser_steps, loss, validate)

    def train_video(self, photos: list[np.ndarray]) -> None:
        recipe, graphs = self._recipe, self._graphs
        own = graphs.get("denoise")
        denoise = partial(_denoise, deepcopy(own.network).cpu()) if own else _denoise_built_in
        film = partial(window_sample, photos, denoise, recipe.frames, self._takes_voxels)
        windows = self._run.film("windows", self._held_out + recipe.windows, film)
        seeds, steps = ([graphs[name].network for name in graphs if kind in name] for kind in ("seed", "step"))
        for name, networks, count, mixed in (
            ("recurrent network", steps, recipe.pretraining_steps, False),
            ("seed", seeds, recipe.seed_steps, False),
            ("whole", [*seeds, *steps, graphs["mix"].network], recipe.joint_steps, True),
        ):
            self._run.optimise(name, networks, count, partial(self._loss, windows, mixed), partial(self._show, windows))

    def _loss(self, windows: np.ndarray, mixed: bool, step: int, rng: np.random.Generator) -> Tensor:
        recipe = self._recipe
        batch = self._batch(windows, recipe.batch, recipe.crop, rng).transpose(0, 1)
        inputs, keyframes, truths = self._unpack(batch)
        # An estimate's frames are a few from all over a window, so its state must be aged to match.
        aged = not self._takes_voxels and rng.random() < _AGED_SHARE
        pseudo_frames, pictures = self._passes(inputs, keyframes, round(spread(rng, 6, _OLDEST)) * aged)
        weights = losses.emphasis(truths[:, 0], *keyframes)
        loss = 0.1 * (pseudo_frames - keyframes).abs().mean() + losses.fidelity((pictures - truths) * weights[:, None])
        results = [(pictures[:, 0], truths[:, 0])]
        if mixed:
            results.append((self._mix(inputs, keyframes, pictures), truths.mean(1)))
            loss = loss + losses.fidelity((results[1][0] - results[1][1]) * weights)
        picture, truth = results[rng.integers(len(results))]
        if mixed and self._vgg and step % recipe.perceptual_every == 0:
            some = np.s_[rng.integers(len(truth)), : max(len(truth[0]) // recipe.perceptual_every, 1)]
            distance = losses.perceptual(self._vgg, picture[some], truth[some])
            loss = loss + recipe.perceptual_weight * distance
        return loss + recipe.temporal_weight * losses.temporal(picture, truth)

    def _show(self, windows: np.ndarray) -> Tensor:
        """Returns the keyframe, the forward picture, the mixed one and the truth, late in each held-out window."""
        rows = []
        for window in windows[: self._held_out]:
            inputs, keyframes, truths = self._unpack(self._tensor(window)[:, None])
            pictures = self._passes(inputs, keyframes)[1]
            frames = pictures[:, 0], self._mix(inputs, keyframes, pictures), truths[:, 0]
            rows.append(torch.cat([keyframes[0], *(frame[len(frame) // 2] for frame in frames)])[:, 0])
        return torch.stack(rows, 1)

    @staticmethod
    def _unpack(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Puts the direction ahead of the window: the inputs and truths are by frame first, the keyframes not."""
        batch = batch.unflatten(2, (2, -1)).movedim(2, 1)
        return batch[..., :-2, :, :], batch[0, ..., -2:-1, :, :], batch[..., -1:, :, :]

    def _passes(self, inputs: Tensor, keyframes: Tensor, age: int = 0) -> tuple[Tensor, Tensor]:
        """Returns the pseudo-frames, and the pictures in forward order."""
        inputs = torch.stack([inputs[:, 0], inputs[:, 1].flip(0)], 1)
        if "step_backward" in self._graphs:
            runs = [self._pass(end, inputs[:, way], keyframes[way]) for way, end in enumerate(["", "_backward"])]
            pseudo_frames, pictures = torch.stack([run[0] for run in runs]), torch.stack([run[1] for run in runs], 1)
        else:  # One network serves both, as one batch.
            pseudo_frames, pictures = self._pass("", inputs.flatten(1, 2), keyframes.flatten(0, 1), age)
            pseudo_frames, pictures = pseudo_frames.unflatten(0, (2, -1)), pictures.unflatten(1, (2, -1))
        return pseudo_frames, torch.stack([pictures[:, 0], pictures[:, 1].flip(0)], 1)

    def _pass(self, suffix: str, inputs: Tensor, keyframes: Tensor, age: int = 0) -> tuple[Tensor, Tensor]:
        """The state first goes through `age` steps that are not scored."""
        pseudo_frames, *state = self._graphs[f"seed{suffix}"].network(keyframes)
        step, frames, pictures = self._graphs[f"step{suffix}"].network, [_channels_last(f) for f in inputs], []
        with torch.no_grad(), torch.autocast(keyframes.device.type, torch.bfloat16, self._recipe.bfloat16, False):
            for index in range(age):  # Weights cast without gradients must stay out of autocast's cache.
                state = step(frames[-1 - index * len(frames) // age], state)[1:]
        for frame in frames:
            picture, *state = step(frame, state)
            pictures.append(picture.float())
        return pseudo_frames.float(), torch.stack(pictures)

    def _mix(self, inputs: Tensor, keyframes: Tensor, pictures: Tensor) -> Tensor:
        parts = [pictures[:, 0], pictures[:, 1].clamp(0, 1), *keyframes[:, None].expand(-1, *pictures[:, 0].shape)]
        if self._takes_voxels:
            shares = torch.linspace(0, 1, len(pictures)).to(pictures).view(-1, 1, 1, 1, 1)
            parts += [inputs[:, 0], shares.expand_as(parts[0])]
        else:  # The application keeps the backward channels in 8 bits.
            parts += [inputs[:, 0, :, : len(channels.SHARED)], inputs[:, 1, :, : len(channels.SHARED)].clamp(0, 1)]
        mixed = self._graphs["mix"].network(_channels_last(torch.cat(parts, 2).flatten(0, 1)))
        return mixed.float().view_as(parts[0])

    def _batch(self, samples: np.ndarray, number: int, side: int, rng: np.random.Generator) -> Tensor:
        """Random crops, mirrored and turned alike."""
        chosen = rng.integers(self._held_out, len(samples), number)
        corners = rng.integers(samples.shape[-1] - side + 1, size=(number, 2))
        crops = [samples[i, ..., y : y + side, x : x + side] for i, (y, x) in zip(chosen, corners, strict=True)]
        batch = torch.from_numpy(np.stack(crops)).flip([axis for axis in (-2, -1) if rng.random() < 0.5])
        batch = (batch.mT if rng.random() < 0.5 else batch).to(self._run.device).float()
        return _channels_last(batch) if batch.dim() == 4 else batch

    def _tensor(self, samples: np.ndarray) -> Tensor:
        return torch.from_numpy(np.array(samples)).to(self._run.device).float()


def _channels_last(batch: Tensor) -> Tensor:
    return batch.contiguous(memory_format=torch.channels_last)


def train(
    photo_folder: Path, out: Path, recipe: Recipe, track: Track, checkpoint: Path | None = None, download: bool = False
) -> None:
    """With the authors' `checkpoint`, fine-tunes that. Resumes if `out` holds an unfinished run."""
    photos = load_photos(photo_folder)
    vgg = load_lpips(download) if recipe.perceptual_weight else None
    if recipe.perceptual_weight and vgg is None:
        raise UserError("LPIPS needs VGG's weights. Add --download, or set perceptual_weight = 0 in the --config.")
    torch.manual_seed(recipe.seed)
    graphs = reconstruction_graphs(checkpoint) if checkpoint else compact.untrained_graphs()
    networks = nn.ModuleDict({name: graph.network for name, graph in graphs.items()})
    name = f"Released AE2VID, from {checkpoint.name}, fine-tuned" if checkpoint else "Compact AE2VID, trained"
    run = Run(out, recipe, f"{name} {[crc32(photo.tobytes()) for photo in photos]}", networks, track)
    trainer = Trainer(graphs, recipe, run, vgg and vgg.requires_grad_(False))
    if not checkpoint:
        trainer.train_denoiser(photos)
    trainer.train_video(photos)
    networks.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    write_bundle(graphs, out, description=f"{name} on the simulator (seed {recipe.seed})")
    run.discard_samples()
