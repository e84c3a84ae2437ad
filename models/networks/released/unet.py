"""The recurrent U-Net that serves as HSG and as MENet."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.ae2vid.voxels import BINS

WIDTHS = (32, 64, 128, 256)
STATE = tuple((width, 2**level) for level, width in enumerate(WIDTHS) if level for _ in ("hidden", "cell"))


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width // 2, width, 5, stride=2, padding=2)
        self.gates = nn.Conv2d(2 * width, 4 * width, 3, padding=1)

    def forward(self, x: Tensor, state: list[Tensor]) -> tuple[Tensor, Tensor]:
        x = F.relu(self.conv(x))
        if state:
            gates = self.gates(torch.cat([x, state[0]], 1))
        else:  # Half of the convolution would only multiply zeros.
            gates = F.conv2d(x, self.gates.weight[:, : x.shape[1]], self.gates.bias, padding=1)
        enter, keep, show, candidate = gates.chunk(4, 1)
        cell = enter.sigmoid() * candidate.tanh()
        if state:
            cell = cell + keep.sigmoid() * state[1]
        return show.sigmoid() * cell.tanh(), cell


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.conv2(F.relu(self.conv1(x))))


class RecurrentUNet(nn.Module):
    """Returns the picture, then the hidden and the cell state of each level."""

    def __init__(self) -> None:
        super().__init__()
        self.head = nn.Conv2d(BINS, WIDTHS[0], 5, padding=2)
        self.encoders = nn.ModuleList(Encoder(width) for width in WIDTHS[1:])
        self.resblocks = nn.Sequential(Residual(WIDTHS[-1]), Residual(WIDTHS[-1]))
        self.decoders = nn.ModuleList(nn.Conv2d(width, width // 2, 5, padding=2) for width in WIDTHS[:0:-1])
        self.pred = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, channels: Tensor, state: list[Tensor] | None = None) -> tuple[Tensor, ...]:
        """Without a state, `channels` is a keyframe."""
        x = head = F.relu(self.head(channels if state else channels.expand(-1, BINS, -1, -1)))
        new_state: list[Tensor] = []
        for level, encoder in enumerate(self.encoders):
            x, cell = encoder(x, state[2 * level : 2 * level + 2] if state else [])
            new_state += [x, cell]
        x = self.resblocks(x)
        for decoder, skip in zip(self.decoders, new_state[-2::-2], strict=True):
            x = F.relu(decoder(F.interpolate(x + skip, scale_factor=2.0, mode="bilinear")))
        return self.pred(x + head).sigmoid(), *new_state
