"""The built-in networks: the paper's stages, small enough to run live on a CPU.

Each corrects a full-resolution physical estimate instead of drawing the picture, and each starts out as the identity.
Sizes must be multiples of MULTIPLE.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.keyframes import evidence
from capture_app.reconstruction import planes
from capture_app.reconstruction.bundle import PICTURE
from models.export import Graph

MULTIPLE = 8
STATE_CHANNELS = 32


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (dilation * (kernel - 1) + 1 - stride) // 2
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation)
    nn.init.kaiming_normal_(conv.weight, a=0.5)
    return nn.Sequential(conv, nn.ReLU())


def _head(inputs: int, maps: int, scale: int, kernel: int = 1) -> nn.Module:
    """Makes maps at `scale` times the resolution, all zero before training."""
    conv = nn.Conv2d(inputs, maps * scale**2, kernel, padding=kernel // 2)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(conv, nn.PixelShuffle(scale))


def _double(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0)


class Denoise(nn.Module):
    """IDN: from an opening's evidence to the levels that `evidence.RESULTS` names."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_conv(len(evidence.PLANES), 32, 4, 2), _conv(32, 32))
        self.middle = nn.Sequential(_conv(32, 48, 2, 2), _conv(48, 48))
        self.coarse = nn.Sequential(_conv(48, 48, 2, 2), _conv(48, 48), _conv(48, 48, dilation=2))
        self.middle_up = _conv(48, 32)
        self.fine_up = _conv(32, 32)
        self.head = _head(32, 4 * len(evidence.RESULTS), 2)

    def forward(self, planes: Tensor) -> Tensor:
        level, excesses = planes[:, :1], planes[:, 1:4]
        # Detail is given against the local mean, or the first layer could not tell noise from brightness.
        local = F.interpolate(F.avg_pool2d(level, 4), scale_factor=4.0, mode="bilinear")
        fine = self.fine(torch.cat([2 * (level - local), planes[:, 1:6], 0.2 * planes[:, 6:] + 0.1 * local - 0.8], 1))
        middle = self.middle(fine)
        middle = self.middle_up(middle + _double(self.coarse(middle)))
        maps = self.head(self.fine_up(fine + _double(middle)))
        corrections = [own[:, :1] + (own[:, 1:] * excesses).sum(1, keepdim=True) for own in maps.split(4, 1)]
        return level + torch.cat(corrections, 1)


class Seed(nn.Module):
    """HSG: the recurrent state that goes with a keyframe."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(_conv(1, 16, 4, 4), _conv(16, STATE_CHANNELS, 2, 2))

    def forward(self, planes: Tensor) -> Tensor:
        return self.layers(planes)


class Step(nn.Module):
    """MENet: one frame, in either direction of time."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = _conv(len(planes.STEP), 16, 4, 2)
        self.middle = _conv(16, 32, 2, 2)
        self.coarse = _conv(32, STATE_CHANNELS, 2, 2)
        self.context = _conv(STATE_CHANNELS, STATE_CHANNELS)
        self.gate = nn.Conv2d(STATE_CHANNELS, STATE_CHANNELS, 1)
        self.candidate = nn.Conv2d(STATE_CHANNELS, STATE_CHANNELS, 3, padding=2, dilation=2)
        self.middle_up = nn.Sequential(_conv(32, 16, 1), _conv(16, 16))
        self.fine_up = _conv(16, 16, 1)
        self.head = _head(16, 2, 2)

    def forward(self, planes: Tensor, states: list[Tensor]) -> tuple[Tensor, Tensor]:
        (state,) = states
        fine = self.fine(planes)
        middle = self.middle(fine)
        context = self.context(self.coarse(middle) + state)
        state = state + torch.sigmoid(self.gate(context)) * (torch.tanh(self.candidate(context)) - state)
        middle = self.middle_up(middle + _double(state + context))
        maps = self.head(self.fine_up(fine + _double(middle)))
        estimate, departure = planes[:, :1], planes[:, 1:2]
        return estimate + maps[:, :1] * departure + maps[:, 1:], state


class Mix(nn.Module):
    """The mixer: softmax weights over the forward picture, the backward one and the two keyframes."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = _conv(len(planes.MIX), 32, 4, 4)
        self.coarse = nn.Sequential(_conv(32, 32, 2, 2), _conv(32, 32), _conv(32, 32, dilation=2))
        self.middle_up = _conv(32, 16)
        self.head = _head(16, 4, 1, kernel=3)
        self.prior: Tensor
        self.register_buffer("prior", torch.tensor([0.0, 0.0, -2.0, -2.0]).view(1, 4, 1, 1))

    def forward(self, planes: Tensor) -> Tensor:
        pictures = planes[:, :4]
        disagreement = 4 * (planes[:, 1:4] - planes[:, :1])
        middle = self.middle(torch.cat([planes[:, :1], disagreement, planes[:, 4:]], 1))
        scores = self.head(self.middle_up(middle + _double(self.coarse(middle)))) + self.prior
        weights = F.interpolate(scores.softmax(1), scale_factor=4.0, mode="bilinear")
        return (weights * pictures).sum(1, keepdim=True)


class Compact(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.denoise, self.seed, self.step, self.mix = Denoise(), Seed(), Step(), Mix()

    def graphs(self) -> dict[str, Graph]:
        return {
            "denoise": Graph(self.denoise, evidence.PLANES, MULTIPLE, ("levels",)),
            "seed": Graph(self.seed, PICTURE, MULTIPLE, ("new_state_0",)),
            "step": Graph(self.step, planes.STEP, MULTIPLE, ("picture", "new_state_0"), ((STATE_CHANNELS, MULTIPLE),)),
            "mix": Graph(self.mix, planes.MIX, MULTIPLE),
        }
