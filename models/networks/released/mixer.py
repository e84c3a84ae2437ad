"""The released mixer."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.ae2vid.voxels import BINS

_GROUPS = 8


def _spatial_mean(x: Tensor) -> Tensor:
    # One axis at a time: a single float32 sum over a whole 1280×720 plane drifts.
    return x.mean(-1, keepdim=True).mean(-2, keepdim=True)


class MixerBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.dw = nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False)
        self.pw = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.gn = nn.GroupNorm(_GROUPS, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pw(self.dw(x))
        x = x - self._group_mean(x)
        scale = self.gn.weight.view(-1, 1, 1) * (self._group_mean(x * x) + self.gn.eps).rsqrt()
        return F.gelu(x * scale + self.gn.bias.view(-1, 1, 1))

    def _group_mean(self, x: Tensor) -> Tensor:
        channels = self.gn.num_channels
        groups = _spatial_mean(x).reshape(-1, _GROUPS, channels // _GROUPS)
        return groups.mean(-1, keepdim=True).expand_as(groups).reshape(-1, channels, 1, 1)


class Gate(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Conv2d(width, width // 8, 1), nn.Conv2d(width // 8, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc2(F.gelu(self.fc1(_spatial_mean(x)))).sigmoid()


def _stage(inputs: int, width: int, blocks: int = 2) -> nn.Module:
    return nn.Sequential(*(MixerBlock(width if index else inputs, width) for index in range(blocks)), Gate(width))


def _halve(width: int) -> nn.Module:
    return nn.Conv2d(width, width, 3, stride=2, padding=1)


class PictureEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.e1, self.d1, self.e2, self.d2, self.e3 = (
            _stage(4, 32),
            _halve(32),
            _stage(32, 64),
            _halve(64),
            _stage(64, 128),
        )
        self.u2, self.m2 = nn.ConvTranspose2d(128, 64, 2, stride=2), _stage(128, 64, blocks=1)
        self.u1, self.m1 = nn.ConvTranspose2d(64, 32, 2, stride=2), _stage(64, 32, blocks=1)

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.e1(pictures)
        middle = self.e2(self.d1(fine))
        middle = self.m2(torch.cat([self.u2(self.e3(self.d2(middle))), middle], 1))
        return self.m1(torch.cat([self.u1(middle), fine], 1))


class EventEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.stats = _stage(BINS, 32), nn.Conv2d(BINS, 2, 1, bias=False)
        self.down, self.mid, self.up = _halve(32), MixerBlock(32, 32), nn.ConvTranspose2d(32, 32, 2, stride=2)

    def forward(self, voxels: Tensor) -> Tensor:
        x = self.stem(voxels)
        return torch.cat([x + self.up(self.mid(self.down(x))), self.stats(voxels)], 1)


class Mixer(nn.Module):
    """Takes the bundle's VOXEL_MIX channels."""

    def __init__(self) -> None:
        super().__init__()
        self.img_enc, self.evt_enc = PictureEncoder(), EventEncoder()
        self.head = nn.ModuleDict(
            {"fuse": _stage(71, 48), "w_head": nn.Conv2d(48, 4, 1), "r_head": nn.Conv2d(48, 1, 1)}
        )

    def forward(self, channels: Tensor) -> Tensor:
        pictures, voxels, time = channels.split([4, BINS, 1], 1)
        features = self.head["fuse"](torch.cat([self.img_enc(pictures), self.evt_enc(voxels), pictures, time], 1))
        mixed = (self.head["w_head"](features).softmax(1) * pictures).sum(1, keepdim=True)
        return (mixed + 0.02 * self.head["r_head"](features).tanh()).clamp(0, 1)
