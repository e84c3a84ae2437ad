"""RIFE (Huang et al., ECCV 2022), as far as it is needed for the midpoint of two grey pictures."""

from collections import OrderedDict
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

MULTIPLE = 32

_GREY_FROM_BGR = (0.114, 0.587, 0.299)


def _layer(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.PReLU(outputs))


def _descent(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(OrderedDict(conv1=_layer(inputs, outputs, 2), conv2=_layer(outputs, outputs)))


def _ascent(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), nn.PReLU(outputs))


def _rescale(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else F.interpolate(x, scale_factor=float(factor), mode="bilinear")


def _fetch(source: Tensor, flow: Tensor) -> Tensor:
    """Samples `source` at each pixel's own place plus its flow."""
    places = []
    for axis, length in enumerate(source.shape[:1:-1]):
        ramp = torch.arange(length, dtype=flow.dtype, device=flow.device)
        places.append((flow[:, axis] + (ramp[:, None] if axis else ramp)) * 2 / ramp[-1] - 1)
    return F.grid_sample(source, torch.stack(places, -1), padding_mode="border", align_corners=True)


class FlowStage(nn.Module):
    """Returns corrections to both flows and to the blend's logit."""

    def __init__(self, inputs: int, width: int, reduction: int) -> None:
        super().__init__()
        self.reduction = reduction
        self.conv0 = nn.Sequential(_layer(inputs, width // 2, 2), _layer(width // 2, width, 2))
        self.convblock = nn.Sequential(*(_layer(width, width) for _ in range(8)))
        self.lastconv = nn.ConvTranspose2d(width, 5, 4, 2, 1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.conv0(_rescale(inputs, 1 / self.reduction))
        enlargement = 2 * self.reduction
        flows, logit = _rescale(self.lastconv(features + self.convblock(features)), enlargement).split([4, 1], 1)
        return flows * enlargement, logit


class Rife(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block0, self.block1, self.block2 = FlowStage(6, 240, 4), FlowStage(17, 150, 2), FlowStage(17, 90, 1)
        widths = enumerate(pairwise((3, 16, 32, 64, 128)), 1)
        self.contextnet = nn.ModuleDict({f"conv{level}": _descent(*pair) for level, pair in widths})
        down = {f"down{level}": _descent(32 << level if level else 17, 32 << level) for level in range(4)}
        up = {f"up{level}": _ascent(512 >> level, 128 >> level) for level in range(4)}
        self.unet = nn.ModuleDict({**down, **up, "conv": nn.Conv2d(16, 3, 3, padding=1)})

    def forward(self, channels: Tensor) -> Tensor:
        ends = [plane.expand(-1, 3, -1, -1) for plane in channels.split(1, 1)]

        def meet(flows: Tensor) -> list[Tensor]:
            return [_fetch(end, flow) for end, flow in zip(ends, flows.split(2, 1), strict=True)]

        flows, logit = self.block0(torch.cat(ends, 1))
        for stage in (self.block1, self.block2):
            more_flow, more_logit = stage(torch.cat([*ends, *meet(flows), logit, flows / stage.reduction], 1))
            flows, logit = flows + more_flow, logit + more_logit
        early, late = meet(flows)
        residual = self._refine(torch.cat([*ends, early, late, logit, flows], 1), ends, flows)
        colours = (late + logit.sigmoid() * (early - late) + residual).clamp(0, 1)
        return (colours * colours.new_tensor(_GREY_FROM_BGR).view(3, 1, 1)).sum(1, keepdim=True)

    def _refine(self, x: Tensor, contexts: list[Tensor], flows: Tensor) -> Tensor:
        skips = []
        for level, descend in enumerate(self.contextnet.values()):
            skips.append(self.unet[f"down{level}"](x))
            contexts, flows = [descend(context) for context in contexts], _rescale(flows, 0.5) / 2
            x = torch.cat([skips[-1], *map(_fetch, contexts, flows.split(2, 1))], 1)
        for level in range(4):
            x = self.unet[f"up{level}"](torch.cat([x, skips[3 - level]], 1) if level else x)
        return 2 * self.unet["conv"](x).sigmoid() - 1
