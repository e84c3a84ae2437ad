"""The paper's loss: pseudo-frame L1, L1, LPIPS, and temporal consistency on the later frames.

Pictures are by frame, then by window.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.flow import FlowPreset, optical_flow
from capture_app.reconstruction.frame import to_grey

_MOVING, _MOVING_WEIGHT = 0.06, 2.0


def fidelity(error: Tensor) -> Tensor:
    """L1, with edges, and with each picture's RMS: that minds the rare large errors which ghosts are.

    As with PSNR, a hopeless picture does not outweigh the rest.
    """
    sides = -2, -1
    edges = error.diff(dim=-1).abs().mean(sides) + error.diff(dim=-2).abs().mean(sides)
    distance = 0.7 * error.abs().mean(sides) + 0.3 * edges + (error.square().mean(sides) + 1e-6).sqrt()
    return 0.1 * (distance + 0.04).log().mean()


def emphasis(truth: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Moving things are few pixels, and what people look at."""
    moving = torch.minimum((truth - first).abs(), (truth - last).abs()) > _MOVING
    return 1 + (_MOVING_WEIGHT - 1) * moving


def perceptual(network: nn.Module, pictures: Tensor, truth: Tensor) -> Tensor:
    return network(*(image.expand(-1, 3, -1, -1) for image in (pictures, truth)), normalize=True).mean()


def temporal(pictures: Tensor, truth: Tensor) -> Tensor:
    """Frames come in consecutive pairs. Along the true motion, the error must not change from one to the next."""
    later_half = len(truth) // 4 * 2
    error, truth = (pictures - truth)[later_half:], truth[later_half:]
    earlier, later = truth[::2].flatten(0, 1), truth[1::2].flatten(0, 1)
    now, then = ([to_grey(picture) for picture in frames[:, 0].cpu().numpy()] for frames in (later, earlier))
    flow = np.stack([optical_flow(source, target, FlowPreset.FAST) for source, target in zip(now, then, strict=True)])
    side = truth.shape[-1]
    grid = torch.from_numpy((flow + np.dstack([*np.indices((side, side), np.float32)[::-1]])) * (2 / (side - 1)) - 1)
    both = torch.cat([error[::2].flatten(0, 1), earlier], 1)
    warped_error, warped = F.grid_sample(both, grid.to(both), align_corners=True).split(1, 1)
    visible = torch.exp(-200 * (warped.detach() - later).square())
    return (visible * (error[1::2].flatten(0, 1) - warped_error).abs()).mean()
