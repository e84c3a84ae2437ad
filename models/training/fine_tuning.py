"""Fine-tunes the released networks, by the paper's stages and loss."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.analysis.keyframes.maker import Denoiser
from models.training import losses
from models.training.run import Run
from models.training.voxel_windows import window_sample

_HELD_OUT = 48


class FineTuner:
    def __init__(self, run: Run, networks: nn.ModuleDict, vgg: nn.Module | None) -> None:
        self._run, self._networks, self._vgg = run, networks, vgg and vgg.requires_grad_(False).to(run.device)

    def train(self, photos: list[np.ndarray], denoise: Denoiser) -> None:
        recipe, networks = self._run.recipe, self._networks
        held_out = min(_HELD_OUT, recipe.windows)
        film = partial(window_sample, photos, denoise, recipe.frames)
        windows = self._run.film("windows", held_out + recipe.windows, film)
        seeds, steps = ([networks[kind], networks[f"{kind}_backward"]] for kind in ("seed", "step"))
        for name, trained, count, mixed in (
            ("recurrent network", steps, recipe.pretraining_steps, False),
            ("seed", seeds, recipe.seed_steps, False),
            ("whole", [*seeds, *steps, networks["mix"]], recipe.joint_steps, True),
        ):
            loss, show = partial(self._loss, windows[held_out:], mixed), partial(self._show, windows[:held_out])
            self._run.optimise(name, trained, count, loss, show, muon=False)

    def _loss(self, windows: np.ndarray, mixed: bool, step: int, rng: np.random.Generator) -> Tensor:
        recipe = self._run.recipe
        inputs, keyframes, truths = _unpack(self._run.batch(windows, recipe.batch, recipe.crop, rng).transpose(0, 1))
        pseudo_frames, pictures = self._passes(inputs, keyframes)
        weights = losses.emphasis(truths[:, 0], *keyframes)
        loss = 0.1 * (pseudo_frames - keyframes).abs().mean() + losses.fidelity((pictures - truths) * weights[:, None])
        results = [(pictures[:, 0], truths[:, 0])]
        if mixed:
            results.append((self._mix(inputs, keyframes, pictures), truths.mean(1)))
            loss = loss + losses.fidelity((results[1][0] - results[1][1]) * weights)
        picture, truth = results[rng.integers(len(results))]
        if mixed and self._vgg and step % recipe.perceptual_every == 0:
            some = np.s_[rng.integers(len(truth)), : max(len(truth[0]) // recipe.perceptual_every, 1)]
            loss = loss + recipe.perceptual_weight * losses.perceptual(self._vgg, picture[some], truth[some])
        return loss + recipe.temporal_weight * losses.temporal(picture, truth)

    def _show(self, windows: np.ndarray) -> Tensor:
        """Returns the keyframe, the forward picture, the mixed one and the truth, in the middle of each window."""
        rows = []
        for window in windows:
            inputs, keyframes, truths = _unpack(self._run.tensor(window)[:, None])
            pictures = self._passes(inputs, keyframes)[1]
            frames = pictures[:, 0], self._mix(inputs, keyframes, pictures), truths[:, 0]
            rows.append(torch.cat([keyframes[0], *(frame[len(frame) // 2] for frame in frames)])[:, 0])
        return torch.stack(rows, 1)

    def _passes(self, inputs: Tensor, keyframes: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the pseudo-frames, and the pictures in forward order."""
        forward = self._pass("", inputs[:, 0], keyframes[0])
        backward = self._pass("_backward", inputs[:, 1].flip(0), keyframes[1])
        return torch.stack([forward[0], backward[0]]), torch.stack([forward[1], backward[1].flip(0)], 1)

    def _pass(self, suffix: str, inputs: Tensor, keyframes: Tensor) -> tuple[Tensor, Tensor]:
        pseudo_frames, *state = self._networks[f"seed{suffix}"](keyframes)
        pictures = []
        for frame in inputs:
            picture, *state = self._networks[f"step{suffix}"](_channels_last(frame), state)
            pictures.append(picture.float())
        return pseudo_frames.float(), torch.stack(pictures)

    def _mix(self, inputs: Tensor, keyframes: Tensor, pictures: Tensor) -> Tensor:
        parts = [pictures[:, 0], pictures[:, 1].clamp(0, 1), *keyframes[:, None].expand(-1, *pictures[:, 0].shape)]
        shares = torch.linspace(0, 1, len(pictures)).to(pictures).view(-1, 1, 1, 1, 1)
        parts += [inputs[:, 0], shares.expand_as(parts[0])]
        return self._networks["mix"](_channels_last(torch.cat(parts, 2).flatten(0, 1))).float().view_as(parts[0])


def _unpack(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Puts the direction ahead of the window: the inputs and truths are by frame first, the keyframes not."""
    batch = batch.unflatten(2, (2, -1)).movedim(2, 1)
    return batch[..., :-2, :, :], batch[0, ..., -2:-1, :, :], batch[..., -1:, :, :]


def _channels_last(batch: Tensor) -> Tensor:
    return batch.contiguous(memory_format=torch.channels_last)
