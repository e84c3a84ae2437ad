"""How the weights are moved."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

_WARM_UP_STEPS, _DECAY_SHARE = 100, 0.5
_MIN_MUON_SIDE = 24


def has_bfloat16() -> bool:
    """Without instructions for it, a CPU is slower in it."""
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Optimiser:
    """AdamW. With `muon`, wide convolutions get orthogonalised updates instead, which need far fewer steps."""

    def __init__(self, parameters: Sequence[Tensor], rate: float, steps: int, muon: bool, bfloat16: bool) -> None:
        self._parameters, self._rate, self._steps, self._bfloat16 = parameters, rate, steps, bfloat16
        wide = [p for p in parameters if muon and p.dim() == 4 and min(len(p), p[0].numel()) >= _MIN_MUON_SIDE]
        # Muon takes matrices. These share the memory of the weights, which have their channels last.
        self._matrices = {p: nn.Parameter(p.data.permute(0, 2, 3, 1).view(len(p), -1)) for p in wide}
        others = [p for p in parameters if p not in self._matrices]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(others, betas=(0.9, 0.99), fused=True)]
        if wide:
            self.parts.append(
                torch.optim.Muon(self._matrices.values(), weight_decay=0.03, adjust_lr_fn="match_rms_adamw")
            )

    def step(self, number: int, loss: Callable[[], Tensor]) -> None:
        """The rate rises, stays level and falls."""
        with torch.autocast(self._parameters[0].device.type, torch.bfloat16, enabled=self._bfloat16):
            value = loss()
        value.backward()
        share = min((number + 1) / _WARM_UP_STEPS, 1, 0.01 + (1 - number / self._steps) / _DECAY_SHARE)
        if nn.utils.clip_grad_norm_(self._parameters, 0.2).isfinite():
            for weight, matrix in self._matrices.items():
                matrix.grad = None if weight.grad is None else weight.grad.permute(0, 2, 3, 1).reshape_as(matrix)
            for part in self.parts:
                part.param_groups[0]["lr"] = self._rate * share
                part.step()
        for parameter in self._parameters:
            parameter.grad = None
