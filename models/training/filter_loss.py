"""The recurrent step's loss. As a Kalman filter does, it asks only for the best estimates of the present frame.

So no gradient passes through the filter's pictures from one frame to the next, but only through the network's state.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from capture_app.reconstruction.flow_filter.inputs import Scales, lead
from capture_app.reconstruction.flow_filter.memory import LOG_ERRORS
from capture_app.reconstruction.flow_filter.quantised import MAP_STEP, ZERO_CODE
from capture_app.reconstruction.flow_filter.update import (
    CONSTANT,
    GAINS,
    SCENE,
    SHARES,
    TERMS,
    offset_terms,
    scene_terms,
)
from capture_app.reconstruction.flow_filter.warp import BLOCK, compiled
from models.training.clip_pass import ClipPass

_GAMMA, _MOVING, _SHADOW_WEIGHT = 1.8, 0.06, 0.06
_MOVING_WEIGHT, _FEW_PIXELS = 0.5, 0.03
_REFERENCE_WEIGHT, _FLOW_WEIGHT, _ERROR_WEIGHT, _UNKEYED_WEIGHT = 0.12, 0.02, 0.008, 0.4
_GAINS = torch.tensor(GAINS).repeat_interleave(4).view(-1, 1, 1)


@compiled
def _to_weights(
    gradients: np.ndarray,
    fixed: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    work: np.ndarray,
    scene: np.ndarray,
    scales: Scales,
    out: np.ndarray,
) -> None:
    """Takes the gradients of the new scene and offset back to the terms' weights."""
    height, width = scene.shape
    terms, sums = np.empty((TERMS, width), np.float32), np.zeros((TERMS, width), np.float32)
    for y in range(height):
        scene_terms(y, fixed, records[y], state, work, scales, terms)
        offset_terms(y, scene[y], state, work, scales.threshold, terms)
        for term in range(TERMS):
            gradient, values, total = gradients[int(term >= SCENE), y], terms[term], sums[term]
            for x in range(width):
                total[x] += gradient[x] * values[x]
            if y % 2:
                channel = 4 * term + y % BLOCK - 1
                left, right = out[channel, y // BLOCK], out[channel + 1, y // BLOCK]
                for x in range(width // BLOCK):
                    left[x], right[x] = total[4 * x] + total[4 * x + 1], total[4 * x + 2] + total[4 * x + 3]
        if y % 2:
            sums[:] = 0


@compiled
def _estimates(
    records: np.ndarray, state: np.ndarray, new_state: np.ndarray, work: np.ndarray, scales: Scales, out: np.ndarray
) -> None:
    base = scales.white + np.float32(0.5) * scales.threshold * scales.start_polarity
    for y in range(len(records)):
        for x in range(records.shape[1]):
            measured = work[0, y, x] + work[1, y, x] + new_state[1, y, x] - state[1, y, x]
            out[0, y, x], out[1, y, x] = (
                new_state[0, y, x] - scales.white,
                measured - lead(records[y, x], scales) - base,
            )


def shown(log_intensity: Tensor) -> Tensor:
    """A tone curve between those of linear and of ordinary pictures, with white at 1."""
    return torch.exp(log_intensity.clamp(max=0) / _GAMMA) + 0.1 * F.relu(log_intensity)


def estimates(passes: Sequence[ClipPass]) -> Tensor:
    """Each pass's new scene and reference, with white as 0."""
    pairs = np.empty((len(passes), *passes[0].filter.state.shape), np.float32)
    for pair, f in zip(pairs, (one.filter for one in passes), strict=True):
        _estimates(f.events.records, f.state, f.new_state, f.work, f.scales, pair)
    return torch.from_numpy(pairs)


def _distance(error: Tensor) -> Tensor:
    return 0.7 * error.abs().mean((1, 2)) + (error.square().mean((1, 2)) + 1e-6).sqrt()


def _picture_loss(results: Tensor, truth: Tensor, usual: Tensor, trust: Tensor) -> Tensor:
    true_picture = shown(truth[:, 0])
    error = shown(results[:, 0]) - true_picture
    edges = error.diff(dim=1).abs().mean((1, 2)) + error.diff(dim=2).abs().mean((1, 2))
    distance = _distance(error) + 0.6 * edges
    distance = distance + _REFERENCE_WEIGHT * _distance((results[:, 1] - truth[:, 1]).clamp(-3, 3))
    unseen = (results[:, 0].clamp(max=0.3) - truth[:, 0].clamp(max=0.3)).clamp(-3, 3)
    distance = distance + _SHADOW_WEIGHT * _distance(unseen)  # An error in the dark shows once something bright passes.
    # Moving things, and the places that they have left, are few pixels, and what people look at.
    from_median, from_keyframe = (true_picture[:, None] - shown(usual)).abs().unbind(1)
    moving = ((from_median > _MOVING) | (from_keyframe > 2 * _MOVING)).float()
    share = moving.mean((1, 2))
    motion = ((moving * error.square()).mean((1, 2)) / (share + 1e-3) + 1e-6).sqrt()
    # As with PSNR, a hopeless clip does not outweigh the rest.
    logarithms = (distance + 0.03).log() + _MOVING_WEIGHT * share / (share + _FEW_PIXELS) * (motion + 0.015).log()
    return 0.09 * (trust * logarithms).sum()


def _network_loss(
    maps: Tensor, to_weights: Tensor, flows: Tensor, true_flows: Tensor, missed: tuple[Tensor, ...]
) -> Tensor:
    results, truth, trust, residuals = missed
    maps = maps.float().contiguous()
    shares, corrections, rest = maps.split([4 * len(SHARES), 4 * len(GAINS), 24], 1)
    shares, (fractions, errors, returns) = shares.clamp(max=15).exp().unflatten(1, (-1, 4)), rest.sigmoid().chunk(3, 1)
    weights = torch.cat(
        [(shares / (1 + shares.sum(1, keepdim=True))).flatten(1, 2), _GAINS * corrections, fractions], 1
    )
    # The errors are forecast as a Laplace distribution's scale.
    actual = F.pixel_unshuffle(F.avg_pool2d((results.clamp(max=0.3) - truth.clamp(max=0.3)).abs(), 2), 2)
    log_errors = LOG_ERRORS[0] + (LOG_ERRORS[1] - LOG_ERRORS[0]) * errors
    surprise = torch.log(actual + 0.01) - log_errors
    likelihood = surprise.clamp(max=2).exp() + 7.4 * F.relu(surprise - 2) + log_errors
    astray = (flows - true_flows).unflatten(1, (2, 2))
    to_constant = to_weights[:, 4 * CONSTANT : 4 * CONSTANT + 4]
    return (
        (weights * to_weights).sum()
        + 0.05 * F.relu(maps.abs() - 0.9 * ZERO_CODE * MAP_STEP).square().mean()  # Or they would not fit their codes.
        + (returns * F.pixel_unshuffle(residuals, 2) * to_constant.repeat(1, 2, 1, 1)).sum()
        + _ERROR_WEIGHT * (trust * likelihood.mean((1, 2, 3))).sum()
        + 2 * _FLOW_WEIGHT * torch.log1p(2 * (astray.square().sum(2) + 1e-4).sqrt()).mean()
    )


class FilterLoss:
    def __init__(self, compile_it: bool) -> None:
        self._picture_loss = torch.compile(_picture_loss, dynamic=False, disable=not compile_it)
        self._network_loss = torch.compile(_network_loss, dynamic=False, disable=not compile_it)

    def __call__(self, passes: Sequence[ClipPass], maps: Tensor, flows: Tensor) -> Tensor:
        """Its gradient is right, but its value means nothing."""
        truth, usual, true_flows = (
            torch.from_numpy(np.array(parts))
            for parts in zip(*((one.truth(), one.usual, one.flows()) for one in passes), strict=True)
        )
        known = [1 if one.start.keyed else _UNKEYED_WEIGHT for one in passes]
        results, trust = estimates(passes).requires_grad_(), torch.tensor(known).float() / len(passes)
        (gradients,) = torch.autograd.grad(self._picture_loss(results, truth, usual, trust), results)
        to_weights = np.empty((len(passes), 4 * TERMS, *maps.shape[2:]), np.float32)
        for one, gradient, out in zip(passes, gradients.contiguous().numpy(), to_weights, strict=True):
            f = one.filter
            _to_weights(gradient, f.fixed, f.events.records, f.state, f.work, f.new_state[0], f.scales, out)
        residuals = torch.from_numpy(np.array([one.filter.moved[2:] for one in passes]))
        missed = results.detach(), truth, trust, residuals
        return self._network_loss(maps.cpu(), torch.from_numpy(to_weights), flows.cpu(), true_flows, missed)
