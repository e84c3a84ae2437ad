"""What the built-in networks share."""

from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (dilation * (kernel - 1) + 1 - stride) // 2, dilation)
    nn.init.kaiming_normal_(layer.weight, a=1)
    return layer


def double(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0)
