"""MENet for the built-in model: for each frame, the optical flow and the weights that `RecursiveFilter` applies."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from capture_app.reconstruction.flow_filter.inputs import CHANNELS, CONTEXT
from capture_app.reconstruction.flow_filter.update import GAINS
from models.networks.layers import conv, depth_to_space, double, head

FINE, MIDDLE, COARSE, STATE_CHANNELS = 32, 48, 64, 32
_FLOW = CONTEXT.index("flow_x")


class FilterStep(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv(len(CHANNELS), FINE, 2, 2)
        self.down = conv(FINE, MIDDLE, 2, 2)
        self.cues = conv(len(CONTEXT) + 2, MIDDLE, 1)
        self.recall = conv(STATE_CHANNELS, MIDDLE, 1)
        self.middle = conv(MIDDLE, MIDDLE)
        self.coarse = nn.Sequential(
            *(conv(MIDDLE, COARSE, 2, 2), nn.ReLU(), conv(COARSE, COARSE), nn.ReLU()),
            conv(COARSE, MIDDLE, dilation=2),
        )
        self.merged = conv(MIDDLE, MIDDLE)
        self.memory = conv(MIDDLE, 2 * STATE_CHANNELS, 1)
        self.motion = head(MIDDLE, [*[-2] * 6, *[0] * 6, 1], 1)
        self.up = conv(MIDDLE, 4 * FINE, 1)
        self.neighbours = conv(FINE, FINE)
        self.fine = conv(FINE, FINE, 1)
        self.maps = head(FINE, [0, -1.5, -3, -2, *[0] * len(GAINS), -3, -3, 0, 0, -3, -4])

    def forward(self, channels: Tensor, others: list[Tensor]) -> tuple[Tensor, ...]:
        """Returns the maps, the flow of this frame and of the next, and the state."""
        context, state = others
        steps, energy, flow, scalars = context.split([_FLOW - 6, 6, 2, len(CONTEXT) - _FLOW - 2], 1)
        cues = torch.cat([torch.tanh(steps), 0.3 * torch.log(energy), torch.tanh(flow), flow / 6, scalars], 1)
        cues = cues.clamp(-3, 3).contiguous(memory_format=torch.channels_last)
        fine = F.relu(self.stem(channels))
        middle = F.relu(self.down(fine) + self.cues(cues) + self.recall(state))
        middle = F.relu(middle + self.middle(middle))
        middle = F.relu(middle + double(self.coarse(middle)))
        middle = F.relu(middle + self.merged(middle))
        gate, candidate = self.memory(middle).chunk(2, 1)
        state = state + torch.sigmoid(gate) * (torch.tanh(candidate) - state)
        fine = F.relu(self.neighbours(fine) + depth_to_space(self.up(middle)))
        fine = F.relu(fine + self.fine(fine))
        return self.maps(fine), _flows(self.motion(middle).float(), flow, steps[:, :6], steps[:, 6:12]), state


def _flows(motion: Tensor, flow: Tensor, along_x: Tensor, along_y: Tensor) -> Tensor:
    gates, free, onward, confidence, smoothing, moving = motion.contiguous().split([6, 2, 2, 1, 1, 1], 1)
    gates = torch.sigmoid(gates)
    solved = torch.cat([(gates * along).sum(1, keepdim=True) for along in (along_x, along_y)], 1)
    flow = flow + solved + 0.5 * free
    # Cells that can tell their flow pass it on to those that cannot.
    confidence = torch.sigmoid(confidence) + 1e-3
    around = F.avg_pool2d(torch.cat([confidence * flow, confidence], 1), 3, 1, 1)
    flow = torch.sigmoid(3 * moving) * (flow + torch.sigmoid(smoothing) * (around[:, :2] / around[:, 2:] - flow))
    return torch.cat([flow, flow + 0.5 * onward], 1)
