"""MENet for the built-in model: for each frame, the optical flow and the weights that `Fusion` applies."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.fusion_inputs import CHANNELS, CONTEXT
from models.networks.layers import conv, double

FINE, MIDDLE, COARSE, STATE_CHANNELS = 32, 48, 64, 32
_CHANNEL_GAINS = (0.5, 3, 3, 3, 3, 1.5, 1.5, 1, 1.5, 2, 2, 1, 5, 5, 4, 3)
_CHANNEL_MIDDLES = (-1.5, *[0] * 9, 0.3, 0, 0.45, 0.45, 0, 0)
_CORRECTION_GAINS = (0.2, 0.2, 0.2, 0.15, 0.3, 0.3, 0.3, 0.05, 0.1, 0.1)
_FLAT = (2e-3, 1e-4, 3e-5)  # Squared slopes, for each pixel, below which a scale says little of the flow.


def _head(inputs: int, biases: list[float], channels_each: int = 4) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, len(biases) * channels_each, 1)
    nn.init.zeros_(layer.weight)
    layer.bias = nn.Parameter(torch.tensor(biases).float().repeat_interleave(channels_each))
    return layer


def _box(channels: Tensor, side: int = 3) -> Tensor:
    return F.avg_pool2d(channels, side, 1, side // 2)


class LucasKanade(nn.Module):
    """Has nothing to learn. It solves for the flow that the prediction lacks, at three scales in two windows."""

    def __init__(self) -> None:
        super().__init__()
        mean, slope = torch.tensor([1, 3, 3, 1]) / 8, torch.tensor([-1, -1, 1, 1]) / 4
        # From a picture and a change, to both at half the size, and the picture's slopes.
        halving = torch.zeros(4, 2, 4, 4)
        halving[0, 0] = halving[1, 1] = mean[:, None] * mean
        halving[2, 0], halving[3, 0] = mean[:, None] * slope, slope[:, None] * mean
        # The slopes are taken halfway between the prediction and what the events say.
        first = torch.einsum("oiyx,ip->opyx", halving, torch.tensor([[1, -0.5, 0.5], [0, -1, 1]]))
        self.halving, self.first = nn.Buffer(halving, persistent=False), nn.Buffer(first, persistent=False)
        self.flat = nn.Buffer(torch.tensor(_FLAT).view(1, 3, 1, 1), persistent=False)

    def forward(self, channels: Tensor, products: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns six solutions for x, the same for y, and features for the network, all by cell."""
        scales, pyramid, kernel = [products[:, :5]], channels[:, :3], self.first
        for spacing in 2, 4, 8:
            halved = F.conv2d(F.pad(pyramid, (1, 1, 1, 1), "replicate"), kernel, stride=2)
            pyramid, kernel = halved[:, :2], self.halving
            t, x, y = halved[:, 1:2], halved[:, 2:3] / spacing, halved[:, 3:] / spacing
            scales.append(torch.cat([x * x, y * y, x * y, x * t, y * t], 1))
        quarter = F.avg_pool2d(scales[1], 2)
        near = self._solve(_box(torch.cat([scales[0], quarter, scales[2]], 1)))
        far = self._solve(_box(torch.cat([F.avg_pool2d(torch.cat([scales[0], quarter], 1), 2), scales[3]], 1), 5))
        x, y, energy = (torch.cat([own, double(wide)], 1) for own, wide in zip(near, far, strict=True))
        own = products[:, 3:] / (products[:, :1] + products[:, 1:2] + 0.01)
        return x, y, torch.cat([torch.tanh(torch.cat([x, y, own], 1)), 0.3 * torch.log(energy)], 1)

    def _solve(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        xx, yy, xy, xt, yt = (sums[:, index::5] for index in range(5))
        damping = self.flat + 0.03 * (xx + yy)
        xx, yy = xx + damping, yy + damping
        determinant = xx * yy - xy * xy
        x, y = (yy * xt - xy * yt) / determinant, (xx * yt - xy * xt) / determinant
        return x.clamp(-8, 8), y.clamp(-8, 8), (xx + yy) / (10 * self.flat)


class FusingStep(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lucas_kanade = LucasKanade()
        self.stem = conv(len(CHANNELS), FINE, 2, 2)
        self.down = conv(FINE, MIDDLE, 2, 2)
        self.cues = conv(22 + 4 + len(CONTEXT) - 9 + STATE_CHANNELS, MIDDLE, 1)
        self.middle = nn.Sequential(nn.Conv2d(MIDDLE, MIDDLE, 3, padding=1, groups=MIDDLE), conv(MIDDLE, MIDDLE, 1))
        self.coarse = nn.Sequential(
            *(conv(MIDDLE, COARSE, 2, 2), nn.ReLU(), conv(COARSE, COARSE), nn.ReLU()),
            conv(COARSE, MIDDLE, dilation=2),
        )
        self.merged = conv(MIDDLE, MIDDLE)
        self.memory = conv(MIDDLE, 2 * STATE_CHANNELS, 1)
        self.motion = _head(MIDDLE, [*[-2] * 6, *[0] * 6, 1], 1)
        self.up = conv(MIDDLE, FINE, 1)
        self.fine = conv(FINE, FINE, 1)
        self.neighbours = nn.Conv2d(FINE, FINE, 3, padding=1, groups=FINE)
        self.shares = _head(FINE, [0, -1.5, -3, -2])
        self.corrections = _head(FINE, [0] * len(_CORRECTION_GAINS))
        self.fractions = _head(FINE, [-3, -3, 0, 0])
        self.returns = _head(FINE, [-3, -4])
        for depthwise in self.middle[0], self.neighbours:
            depthwise.get_parameter("weight").data[..., 1, 1] += 1
        self.channel_gains = nn.Buffer(torch.tensor(_CHANNEL_GAINS).view(-1, 1, 1), persistent=False)
        self.channel_middles = nn.Buffer(torch.tensor(_CHANNEL_MIDDLES), persistent=False)
        self.correction_gains = nn.Buffer(torch.tensor(_CORRECTION_GAINS).repeat_interleave(4), persistent=False)

    def forward(self, channels: Tensor, others: list[Tensor]) -> tuple[Tensor, ...]:
        """Returns the maps in their four groups, the flow of this frame and of the next, and the state."""
        context, state = others
        flow = context[:, 7:9]
        with torch.autocast(channels.device.type, enabled=False):
            along_x, along_y, cues = self.lucas_kanade(channels, context[:, :7])
        weight = self.stem.weight * self.channel_gains  # Folded into the weights, scaling costs nothing.
        bias = self.stem.get_parameter("bias") - (weight.sum((2, 3)) * self.channel_middles).sum(1)
        fine = F.relu(F.conv2d(channels, weight, bias, 2))
        cues = torch.cat([cues, torch.tanh(flow), flow / 6, context[:, 9:], state], 1)
        middle = F.relu(self.down(fine) + self.cues(cues.contiguous(memory_format=torch.channels_last)))
        middle = F.relu(middle + self.middle(middle))
        middle = F.relu(middle + double(self.coarse(middle)))
        middle = F.relu(middle + self.merged(middle))
        gate, candidate = self.memory(middle).chunk(2, 1)
        state = state + torch.sigmoid(gate) * (torch.tanh(candidate) - state)
        fine = F.relu(self.neighbours(fine) + double(self.up(middle)))
        fine = F.relu(fine + self.fine(fine))
        return (
            *self._maps(fine),
            self._flows(self.motion(middle).float(), flow, along_x, along_y),
            state,
        )

    def _maps(self, fine: Tensor) -> tuple[Tensor, ...]:
        shares = self.shares(fine).float().contiguous().clamp(max=15).exp().unflatten(1, (4, 4))
        total = sum(shares.split(1, 1), torch.ones(()))  # The prediction's own is the 1.
        gains, layer = self.correction_gains, self.corrections
        corrections = F.conv2d(fine, layer.weight * gains.view(-1, 1, 1, 1), layer.get_parameter("bias") * gains)
        fractions, returns = (torch.sigmoid(head(fine).float()) for head in (self.fractions, self.returns))
        return (shares / total).flatten(1, 2), corrections.float(), fractions, returns

    @staticmethod
    def _flows(motion: Tensor, flow: Tensor, along_x: Tensor, along_y: Tensor) -> Tensor:
        gates, free, onward, confidence, smoothing, moving = motion.contiguous().split([6, 2, 2, 1, 1, 1], 1)
        gates = torch.sigmoid(gates)
        solved = torch.cat([(gates * along).sum(1, keepdim=True) for along in (along_x, along_y)], 1)
        flow = flow + solved + 0.5 * free
        # Cells that can tell their flow pass it on to those that cannot.
        confidence = torch.sigmoid(confidence) + 1e-3
        around = _box(torch.cat([confidence * flow, confidence], 1))
        flow = torch.sigmoid(3 * moving) * (flow + torch.sigmoid(smoothing) * (around[:, :2] / around[:, 2:] - flow))
        return torch.cat([flow, flow + 0.5 * onward], 1)
