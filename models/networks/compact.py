"""The built-in networks: the paper's stages, small enough to run live on a CPU.

The recurrent step has a module of its own. Sizes must be multiples of MULTIPLE.
"""

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.processing.keyframes import denoiser_input
from capture_app.reconstruction import channels, fusion_inputs
from capture_app.reconstruction.bundle import PICTURE, WEIGHTS, find_bundle
from capture_app.reconstruction.runtime import FUSION_OUTPUTS
from drivers.errors import UserError
from models.networks.export import Graph, networks_of
from models.networks.fusing_step import STATE_CHANNELS, FusingStep
from models.networks.layers import conv, double

MULTIPLE = 16


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride, dilation), nn.ReLU())


def _head(inputs: int, maps: int, scale: int) -> nn.Sequential:
    """Makes maps at `scale` times the resolution, all zero before training."""
    layer = nn.Conv2d(inputs, maps * scale**2, 1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(layer, nn.PixelShuffle(scale))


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
        middle = self.middle_up(middle + double(self.coarse(middle)))
        maps = self.head[0](self.fine_up(fine + double(middle))).split(4, 1)
        # ONNX Runtime shuffles pixels slowly. So the maps weigh the excesses at half size, and only sums are shuffled.
        folded = F.conv2d(excesses, torch.eye(12, device=channels.device).view(12, 3, 2, 2), stride=2).split(4, 1)
        sums = [
            maps[at] + maps[at + 1] * folded[0] + maps[at + 2] * folded[1] + maps[at + 3] * folded[2]
            for at in (0, 4, 8)
        ]
        return log_i + torch.cat([self.head[1](correction) for correction in sums], 1)


class Seed(nn.Module):
    """HSG: the recurrent state that goes with a keyframe."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(_conv(1, 16, 4, 4), nn.Conv2d(16, STATE_CHANNELS, 2, 2), nn.Tanh())

    def forward(self, channels: Tensor) -> Tensor:
        return self.layers(channels - 0.5)


class Mix(nn.Module):
    """The mixer: weighs the forward picture, the backward one and the two keyframes, and corrects the result.

    Before training, it weighs the two passes by the errors that they forecast.
    """

    def __init__(self) -> None:
        super().__init__()
        inputs: list[dict[str, float]] = [{"forward": 1, "backward": 1}, {"forward": 8, "backward": -8}]
        for direction, keyframe in ("forward", "keyframe_0"), ("backward", "keyframe_1"):
            inputs += [{keyframe: 5, direction: -5}, {f"{direction}_error": 4}, {f"{direction}_activity": 1.5}]
        # Differences of pictures train far better than pictures. Folded into the weights, they cost nothing.
        self.sums = nn.Buffer(torch.tensor([[terms.get(name, 0.0) for name in channels.FUSED_MIX] for terms in inputs]))
        self.stem = conv(len(inputs), 48, 4, 4)
        self.middle = nn.Sequential(_conv(48, 48, 2, 2), _conv(48, 48), _conv(48, 48, dilation=2))
        self.fine = nn.Sequential(_conv(48, 32), _conv(32, 48, 1))
        self.residual, self.weights = _head(48, 1, 4), _head(48, 3, 2)

    def forward(self, planes: Tensor) -> Tensor:
        with torch.autocast(planes.device.type, enabled=False):  # Small differences need the precision.
            weight = (self.stem.weight[:, :, None] * self.sums[..., None, None]).sum(1)
            fine = F.relu(F.conv2d(planes, weight, self.stem.get_parameter("bias") - 0.45 * weight.sum((1, 2, 3)), 4))
        fine = fine + double(self.middle(fine))
        fine = fine + self.fine(fine)
        to_backward, to_first, to_last = double(self.weights(fine)).split(1, 1)
        forward, backward, first, last, forward_error, _, backward_error, _ = planes.split(1, 1)
        picture = forward + torch.sigmoid(2 * to_backward + 9 * (forward_error - backward_error)) * (backward - forward)
        return picture + 0.5 * (to_first * (first - picture) + to_last * (last - picture)) + 0.1 * self.residual(fine)


def untrained_graphs() -> dict[str, Graph]:
    others = {
        "context": (len(fusion_inputs.CONTEXT), fusion_inputs.CELL),
        "state_0": (STATE_CHANNELS, fusion_inputs.CELL),
    }
    return {
        "denoise": Graph(Denoise(), denoiser_input.CHANNELS, MULTIPLE, ("levels",)),
        "seed": Graph(Seed(), PICTURE, MULTIPLE, ("new_state_0",)),
        "step": Graph(FusingStep(), fusion_inputs.CHANNELS, MULTIPLE, (*FUSION_OUTPUTS, "new_state_0"), others, 2),
        "mix": Graph(Mix(), channels.FUSED_MIX, MULTIPLE),
    }


def trained_graphs(name_or_folder: str) -> dict[str, Graph]:
    """Those of a bundle, to train on. It has a denoiser only if it does not use the built-in one."""
    path = find_bundle(name_or_folder)[0] / WEIGHTS
    try:
        weights = load_file(path)
        graphs = {
            name: graph for name, graph in untrained_graphs().items() if any(key.startswith(name) for key in weights)
        }
        networks_of(graphs).load_state_dict(weights)
    except (OSError, RuntimeError, SafetensorError):
        raise UserError(
            f"{path} is missing or not this version's. Start from compact, or from a bundle made of it."
        ) from None
    return graphs
