"""The built-in networks: the paper's stages, small enough to run live on a CPU.

The recurrent step has a module of its own. Sizes must be multiples of MULTIPLE.
"""

from dataclasses import replace

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.analysis.keyframes import denoiser_input
from capture_app.reconstruction.bundle_method import PICTURE
from capture_app.reconstruction.flow_filter import inputs as filter_inputs
from capture_app.reconstruction.flow_filter import mixing
from capture_app.reconstruction.flow_filter.filter_pass import FILTERED_STEP
from capture_app.reconstruction.flow_filter.lucas_kanade import CELL
from capture_app.reconstruction.runtime.bundle import WEIGHTS, find_bundle
from drivers.errors import UserError
from models.networks.export import Graph, networks_of
from models.networks.filter_step import STATE_CHANNELS, FilterStep
from models.networks.layers import conv, depth_to_space, double, head

MULTIPLE = 16


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs, kernel, stride, dilation), nn.ReLU())


class Denoise(nn.Module):
    """IDN: from an opening's channels to the log intensities that `denoiser_input.RESULTS` names."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_conv(len(denoiser_input.CHANNELS), 32, 4, 2), _conv(32, 32))
        self.middle = nn.Sequential(_conv(32, 48, 2, 2), _conv(48, 48))
        self.coarse = nn.Sequential(_conv(48, 48, 2, 2), _conv(48, 48), _conv(48, 48, dilation=2))
        self.middle_more = conv(48, 48)
        self.middle_up = _conv(48, 32)
        self.fine_up = _conv(32, 32)
        self.head = nn.Sequential(head(32, [0] * (4 * len(denoiser_input.RESULTS) + 2)), nn.PixelShuffle(2))

    def forward(self, channels: Tensor) -> Tensor:
        log_i, excesses, wrong_way, rise, timed, noise = channels.split([1, 3, 2, 1, 2, 1], 1)
        # Detail is given against the local mean, or the first layer could not tell noise from brightness.
        local = F.interpolate(F.avg_pool2d(log_i, 4), scale_factor=4.0, mode="bilinear")
        inputs = 2 * (log_i - local), excesses, wrong_way, 0.2 * rise + 0.1 * local - 0.8, 2 * timed, 10 * noise - 1
        fine = self.fine(torch.cat(inputs, 1).clamp(-4, 4))
        middle = self.middle(fine)
        middle = middle + double(self.coarse(middle))
        middle = self.middle_up(middle + F.relu(self.middle_more(middle)))
        maps = self.head[0](self.fine_up(fine + double(middle))).split(4, 1)
        # ONNX Runtime shuffles pixels slowly. So the maps weigh the excesses at half size, and only sums are shuffled.
        folded = [F.pixel_unshuffle(excess, 2) for excess in (*excesses.split(1, 1), *timed.split(1, 1))]
        shared = maps[12] * folded[3] + maps[13] * folded[4]
        sums = [
            shared + maps[at] + maps[at + 1] * folded[0] + maps[at + 2] * folded[1] + maps[at + 3] * folded[2]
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
    """The mixer: weights for the terms that `mixing` adds to the two passes' mean."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _conv(mixing.INPUTS, 32, 2, 2)
        self.middle = nn.Sequential(_conv(32, 48, 2, 2), _conv(48, 48))
        self.coarse = nn.Sequential(_conv(48, 48, 2, 2), _conv(48, 48), conv(48, 48, dilation=2))
        self.up = conv(48, 4 * 32, 1)
        self.fine = _conv(32, 32, 1)
        self.maps = head(32, [0] * len(mixing.GAINS))

    def forward(self, channels: Tensor) -> Tensor:
        fine = self.stem(channels)
        middle = self.middle(fine)
        middle = F.relu(middle + double(self.coarse(middle)))
        return self.maps(self.fine(F.relu(fine + depth_to_space(self.up(middle)))))


class Response(nn.Module):
    """From the `response.features` of each bin of levels to the `response.OUTPUTS`."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(_conv(features, 64, 1), _conv(64, 64, 1), head(64, [0, 0, 0], 1))

    def forward(self, channels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        slopes, gain, asymmetry = self.layers(channels).split(1, 1)
        gain, asymmetry = 0.3 * gain.mean((2, 3), keepdim=True), 0.05 * asymmetry.mean((2, 3), keepdim=True)
        return (0.3 * slopes).clamp(-1, 1).exp(), gain.clamp(-0.7, 0.7).exp(), asymmetry.clamp(-0.15, 0.15)


def untrained_graphs() -> dict[str, Graph]:
    others = {"context": (len(filter_inputs.CONTEXT), CELL), "state_0": (STATE_CHANNELS, CELL)}
    outputs = "maps", "flows", "new_state_0"
    return {
        "denoise": Graph(Denoise(), denoiser_input.CHANNELS, MULTIPLE, ("levels",)),
        "seed": Graph(Seed(), PICTURE, MULTIPLE, ("new_state_0",)),
        "step": Graph(FilterStep(), filter_inputs.CHANNELS, MULTIPLE, outputs, others, 2),
        FILTERED_STEP: Graph(FilterStep(), filter_inputs.CHANNELS, MULTIPLE, outputs, others, 2),
        "mix": Graph(Mix(), mixing.CHANNELS, MULTIPLE, ("maps",), reduction=2, planes=mixing.INPUTS),
    }


def trained_graphs(name_or_folder: str) -> dict[str, Graph]:
    """Those of a bundle, to train on. It has a denoiser only if it does not use the built-in one."""
    path = find_bundle(name_or_folder)[0] / WEIGHTS
    try:
        weights = load_file(path)
        names = {key.partition(".")[0] for key in weights}
        graphs = {name: graph for name, graph in untrained_graphs().items() if name in names}
        networks_of(graphs).load_state_dict(weights)
    except (OSError, RuntimeError, SafetensorError):
        raise UserError(
            f"{path} is missing or not this version's. Start from compact, or from a bundle made of it."
        ) from None
    return {name: replace(graph, exported=path.with_name(f"{name}.onnx")) for name, graph in graphs.items()}
