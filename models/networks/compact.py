"""The built-in networks: the paper's stages, small enough to run live on a CPU.

Each corrects a full-resolution physical estimate instead of drawing the picture, and each starts out as the identity.
Sizes must be multiples of MULTIPLE.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.processing.keyframes import denoiser_input
from capture_app.reconstruction import channels
from capture_app.reconstruction.bundle import PICTURE
from models.networks.export import Graph

MULTIPLE = 16
STATE_CHANNELS, STATE_STRIDE = 32, 8


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = (dilation * (kernel - 1) + 1 - stride) // 2
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation)
    nn.init.kaiming_normal_(conv.weight, a=0.5)
    return nn.Sequential(conv, nn.ReLU())


def _head(inputs: int, maps: int, scale: int) -> nn.Sequential:
    """Makes maps at `scale` times the resolution, all zero before training."""
    conv = nn.Conv2d(inputs, maps * scale**2, 1)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(conv, nn.PixelShuffle(scale))


def _double(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0)


class Stem(nn.Module):
    """Takes channels to features at a quarter of the size. It sees `inputs`, each a weighted sum of the named ones.

    Differences of pictures train far better than pictures. They are folded into the weights, so they cost nothing.
    """

    def __init__(self, names: tuple[str, ...], inputs: list[dict[str, float]], outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(len(inputs), outputs, kernel, 4)
        nn.init.kaiming_normal_(self.conv.weight, a=0.5)
        self.sums: Tensor
        self.register_buffer("sums", torch.tensor([[terms.get(name, 0.0) for name in names] for terms in inputs]))
        self.middles: Tensor
        self.register_buffer("middles", torch.tensor([0.1 if name == "recent" else 0.5 for name in names]))

    def forward(self, channels: Tensor) -> Tensor:
        weight = (self.conv.weight[:, :, None] * self.sums[..., None, None]).sum(1)
        bias = self.conv.get_parameter("bias") - (weight.sum((2, 3)) * self.middles).sum(1)
        return F.relu(F.conv2d(channels, weight, bias, 4, self.conv.kernel_size[0] // 2 - 2))


class Denoise(nn.Module):
    """IDN: from an opening's channels to the log intensities that `denoiser_input.RESULTS` names."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_conv(len(denoiser_input.CHANNELS), 32, 4, 2), _conv(32, 32))
        self.middle = nn.Sequential(_conv(32, 48, 2, 2), _conv(48, 48))
        self.coarse = nn.Sequential(_conv(48, 48, 2, 2), _conv(48, 48), _conv(48, 48, dilation=2))
        self.middle_up = _conv(48, 32)
        self.fine_up = _conv(32, 32)
        self.head = _head(32, 4 * len(denoiser_input.RESULTS), 2)

    def forward(self, channels: Tensor) -> Tensor:
        log_i, excesses = channels[:, :1], channels[:, 1:4]
        # Detail is given against the local mean, or the first layer could not tell noise from brightness.
        local = F.interpolate(F.avg_pool2d(log_i, 4), scale_factor=4.0, mode="bilinear")
        fine = self.fine(
            torch.cat([2 * (log_i - local), channels[:, 1:6], 0.2 * channels[:, 6:] + 0.1 * local - 0.8], 1)
        )
        middle = self.middle(fine)
        middle = self.middle_up(middle + _double(self.coarse(middle)))
        maps = self.head[0](self.fine_up(fine + _double(middle))).split(4, 1)
        # ONNX Runtime shuffles pixels slowly. So the maps weigh the excesses at half size, and only sums are shuffled.
        folded = F.conv2d(excesses, torch.eye(12, device=channels.device).view(12, 3, 2, 2), stride=2).split(4, 1)
        sums = [
            maps[at] + maps[at + 1] * folded[0] + maps[at + 2] * folded[1] + maps[at + 3] * folded[2]
            for at in (0, 4, 8)
        ]
        return log_i + torch.cat([self.head[1](correction) for correction in sums], 1)


class Seed(nn.Module):
    """HSG: the recurrent state that goes with a keyframe, and the pseudo-frame that shows what the state holds."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(_conv(1, 16, 4, 4), _conv(16, STATE_CHANNELS, 2, 2))
        self.head = _head(STATE_CHANNELS, 1, STATE_STRIDE)

    def forward(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        state = self.layers(channels - 0.5)
        return 0.5 + self.head(state), state


class Step(nn.Module):
    """MENet: one frame, in either direction of time."""

    def __init__(self) -> None:
        super().__init__()
        inputs: list[dict[str, float]] = [
            {"estimate": 2},
            {"keyframe": 5, "estimate": -5},
            {"other": 3, "keyframe": -3},
            {"trend": 8},
            {"activity": 1.5},
            {"recent": 2},
        ]
        self.stem = Stem(channels.STEP, inputs, 32, 6)
        self.middle = _conv(32, STATE_CHANNELS, 2, 2)
        self.context = _conv(STATE_CHANNELS, 32)
        self.coarse = nn.Sequential(_conv(32, 48, 2, 2), _conv(48, 48), _conv(48, 32))
        self.gate = nn.Conv2d(32, STATE_CHANNELS, 1)
        self.candidate = nn.Conv2d(32, STATE_CHANNELS, 3, padding=1)
        self.middle_up = _conv(32, 32, 1)
        self.fine = nn.Sequential(_conv(32, 32), _conv(32, 32, 1))
        self.residual, self.to_keyframe, self.to_other = _head(32, 1, 4), _head(32, 1, 4), _head(32, 1, 4)

    def forward(self, channels: Tensor, states: list[Tensor]) -> tuple[Tensor, Tensor]:
        (state,) = states
        fine = self.stem(channels)
        context = self.context(self.middle(fine) + state)
        context = context + _double(self.coarse(context))
        state = state + torch.sigmoid(self.gate(context)) * (torch.tanh(self.candidate(context)) - state)
        fine = fine + _double(self.middle_up(state + context))
        fine = fine + self.fine(fine)
        estimate, keyframe, other = channels[:, :1], channels[:, 4:5], channels[:, 5:]
        pulls = self.to_keyframe(fine) * (keyframe - estimate) + self.to_other(fine) * (other - estimate)
        return estimate + pulls + 0.2 * self.residual(fine), state


class Mix(nn.Module):
    """The mixer: weighs the forward picture, the backward one and the two keyframes, and corrects the result."""

    def __init__(self) -> None:
        super().__init__()
        inputs: list[dict[str, float]] = [{"forward": 1, "backward": 1}, {"forward": 6, "backward": -6}]
        for direction, keyframe in ("forward", "keyframe_0"), ("backward", "keyframe_1"):
            inputs += [{name: 5, direction: -5} for name in (keyframe, f"{direction}_estimate")]
            inputs += [{f"{direction}_trend": 8}, {f"{direction}_activity": 1.5}]
        self.stem = Stem(channels.MIX, inputs, 48, 4)
        self.middle = nn.Sequential(_conv(48, 48, 2, 2), _conv(48, 48), _conv(48, 48, dilation=2))
        self.fine = nn.Sequential(_conv(48, 32), _conv(32, 48, 1))
        self.residual, self.weights = _head(48, 1, 4), _head(48, 3, 2)

    def forward(self, channels: Tensor) -> Tensor:
        fine = self.stem(channels)
        fine = fine + _double(self.middle(fine))
        fine = fine + self.fine(fine)
        to_backward, to_first, to_last = _double(self.weights(fine)).split(1, 1)
        forward, backward, first, last = channels[:, :4].split(1, 1)
        picture = forward + (0.5 + to_backward) * (backward - forward)
        return picture + to_first * (first - picture) + to_last * (last - picture) + 0.2 * self.residual(fine)


def untrained_graphs() -> dict[str, Graph]:
    outputs = "picture", "new_state_0"
    return {
        "denoise": Graph(Denoise(), denoiser_input.CHANNELS, MULTIPLE, ("levels",)),
        "seed": Graph(Seed(), PICTURE, MULTIPLE, outputs),
        "step": Graph(Step(), channels.STEP, MULTIPLE, outputs, ((STATE_CHANNELS, STATE_STRIDE),)),
        "mix": Graph(Mix(), channels.MIX, MULTIPLE),
    }
