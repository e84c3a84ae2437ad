"""Trains the seed and the recurrent step together, on many clips side by side."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.reconstruction.flow_filter.filter_pass import FILTERED_STEP
from models.networks.quantise import Feeds
from models.training.clip_pass import (
    ClipPass,
    PassOptions,
    coded_step,
    finished_frames,
    run_step,
    typical_inputs,
    with_step,
)
from models.training.clips import Clip
from models.training.filter_loss import FilterLoss, estimates, shown
from models.training.run import Run

ROUND_STEPS = 500  # All passes start afresh after so many steps, so that a run can be resumed there exactly.
_GROUPS = 4  # They take turns, since one pass's neighbouring frames teach much the same.
_UNROLLED = 3


class FilterStage:
    def __init__(
        self, networks: nn.ModuleDict, draw: Callable[[np.random.Generator], ClipPass], batch: int, compile_it: bool
    ) -> None:
        self._networks, self._step = networks, torch.compile(coded_step, dynamic=False, disable=not compile_it)
        self._draw, self._batch, self._loss = draw, batch, FilterLoss(compile_it)
        self._groups: dict[int, list[ClipPass]] = {}

    def loss(self, step: int, rng: np.random.Generator) -> Tensor:
        group = step % ROUND_STEPS % _GROUPS
        if step % ROUND_STEPS < _GROUPS:
            self._groups[group] = [self._draw(rng) for _ in range(self._batch)]
        passes, total = self._groups[group], torch.zeros(())
        for _ in range(_UNROLLED):
            passes[:] = [self._draw(rng) if one.finished else one for one in passes]
            maps, flows = run_step(self._networks, passes, self._step)
            with torch.autocast("cpu", enabled=False):
                total = total + self._loss(passes, maps, flows) / _UNROLLED
            for one in passes:
                one.advance()
        for one in passes:
            one.state = one.state.detach() if one.state is not None else None
        return total


def train_filter(
    run: Run, networks: nn.ModuleDict, clips: Sequence[Path], held_out: Sequence[Path], filtered: bool = False
) -> Feeds:
    """Returns some of the step's inputs. The step for `filtered` events starts as a copy of the other one."""
    recipe, name = run.recipe, "recurrent network" + " for TRAIL" * filtered
    trained = [networks[FILTERED_STEP]] if filtered else [networks["seed"], networks["step"]]
    if filtered:
        if not networks[FILTERED_STEP].get_parameter("maps.weight").any():  # As before any training.
            networks[FILTERED_STEP].load_state_dict(networks["step"].state_dict())
        networks = with_step(networks, FILTERED_STEP)

    def draw(rng: np.random.Generator) -> ClipPass:
        return ClipPass(
            Clip.load(clips[int(rng.integers(len(clips)))]).cropped(recipe.crop, rng), PassOptions.random(rng)
        )

    def validate() -> Tensor:
        """Returns the keyframe, the live picture and the truth, at each window's end."""
        passes, columns = [ClipPass(Clip.load(path), PassOptions()) for path in held_out], []
        for one in finished_frames(networks, passes):
            if one.frame == len(one.clip.truth) - 1:
                keyframe = one.start.log_intensity - one.filter.white
                columns.append([keyframe, estimates([one])[0, 0].numpy(), one.truth()[0]])
        return shown(torch.from_numpy(np.array(columns))).transpose(0, 1)

    stage = FilterStage(networks, draw, recipe.batch, recipe.compile)
    steps = recipe.filtered_steps if filtered else recipe.joint_steps
    run.optimise(name, trained, steps, stage.loss, validate, round_steps=ROUND_STEPS)
    rng = np.random.default_rng(0)
    return list(typical_inputs(networks, [ClipPass(Clip.load(path), PassOptions.random(rng)) for path in held_out]))
