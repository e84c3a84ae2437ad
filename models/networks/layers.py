"""What the built-in networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.flow_filter.quantised import INPUT_STEP, MAP_STEP, ZERO_CODE


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (dilation * (kernel - 1) + 1 - stride) // 2, dilation)
    nn.init.kaiming_normal_(layer.weight, a=1)
    return layer


def head(inputs: int, biases: list[float], channels_each: int = 4) -> nn.Conv2d:
    """Before training, it gives the `biases`."""
    layer = nn.Conv2d(inputs, len(biases) * channels_each, 1)
    nn.init.zeros_(layer.weight)
    layer.bias = nn.Parameter(torch.tensor(biases).float().repeat_interleave(channels_each))
    return layer


def depth_to_space(features: Tensor) -> Tensor:
    """Doubles the size. With the channels last, as integer convolutions have them, it only moves whole rows."""
    batch, channels, height, width = features.shape
    rows = features.permute(0, 2, 3, 1).reshape(batch, height, width, 2, channels // 2).transpose(2, 3)
    return rows.reshape(batch, 2 * height, 2 * width, channels // 4).permute(0, 3, 1, 2)


def from_codes(codes: Tensor) -> Tensor:
    return ((codes.float() - ZERO_CODE) * INPUT_STEP).contiguous(memory_format=torch.channels_last)


def to_codes(maps: Tensor) -> Tensor:
    return (maps.detach().float() / MAP_STEP + (ZERO_CODE + 0.5)).clamp(0, 255).to(torch.uint8).contiguous()


def double(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0)
