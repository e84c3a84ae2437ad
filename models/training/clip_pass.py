"""Runs the application's own filter through clips, so that the network learns from the states that it brings about."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.reconstruction.flow_filter.recursive_filter import RecursiveFilter
from models.networks.layers import from_codes, to_codes
from models.training.clips import Clip

_TYPICAL_EVERY = 15
_MIN_INTERVAL_US = 28_000  # Each step blurs a little. So a frame that comes sooner is made, but nothing rests on it.


class PassOptions(NamedTuple):
    backward: bool = False
    hindsight: bool = False
    keyed: bool = True
    gain: float = 1.0  # An error in the thresholds.
    asymmetry: float = 0.0

    @staticmethod
    def random(rng: np.random.Generator) -> "PassOptions":
        backward, hindsight = rng.random(2) < 0.25
        gain, asymmetry = rng.normal(0, [0.08, 0.02]) * (rng.random() < 0.4)
        keyed = rng.random() > 0.04
        return PassOptions(bool(backward), bool(backward or hindsight), keyed, float(np.exp(gain)), float(asymmetry))


class ClipPass:
    """One direction through a clip. `frame` is the clip's frame that is being made."""

    def __init__(self, clip: Clip, options: PassOptions) -> None:
        self.clip, self.options = clip, options
        backward, hindsight = options.backward, options.hindsight
        start = clip.start(backward, hindsight)
        other = clip.start(not backward, True).picture if hindsight else clip.earlier / np.float32(255)
        if not options.keyed:
            start = start.unkeyed()
            other = start.picture
        self.start, self.filter = start, RecursiveFilter(start, other, 1)
        self._frames = iter(range(len(clip.truth))[:: -1 if backward else 1])
        self._log_intensity = clip.code_table[int(backward)] - np.float32(self.filter.white)
        some = np.sort(clip.truth[:: len(clip.truth) // 9 + 1, 0], axis=0)
        median = cv2.LUT(some[len(some) // 2], self._log_intensity)
        self._keyframe, first = start.log_intensity - np.float32(self.filter.white), clip.truth[-backward, 0]
        self.usual = np.array([median, self._keyframe if options.keyed else median])  # To tell what has moved.
        self._photographed = options.keyed and np.array_equal(*clip.keyframes[0, :2])
        self._first_codes = np.where(np.abs(self._log_intensity[first] - self._keyframe) < 0.15, first, np.int16(-1))
        self.state: Tensor | None = None  # The network's.
        self.finished, self.frame, self.passes_left, self._repeated = False, 0, 0, False
        self._next_frame()

    def inputs(self) -> tuple[np.ndarray, np.ndarray]:
        clip, options = self.clip, self.options
        thresholds = ContrastThresholds(*clip.thresholds[-1 if options.hindsight else self.frame + 1].tolist())
        self.filter.t_us = int(clip.times_us[self.frame + 1])
        return self.filter.predict(thresholds.scaled(options.gain, options.asymmetry), self._repeated)

    def truth(self) -> np.ndarray:
        """The scene and the reference, with white as 0."""
        codes = self.clip.truth[self.frame]
        truth = np.array([cv2.LUT(part, self._log_intensity) for part in codes])
        if self._photographed:  # Until something changes, such a keyframe is the truth, with its grain.
            np.copyto(truth[0], self._keyframe, where=codes[0] == self._first_codes)
        return truth

    def flows(self) -> np.ndarray:
        """What the network should say of this frame and the next."""
        clip, backward = self.clip, self.options.backward
        intervals = np.diff(clip.times_us)[int(backward) :]
        later = min(max(self.frame + (-1 if backward else 1), 0), len(clip.truth) - 1)
        velocities = [
            clip.flow[frame, int(backward)] / max(float(intervals[frame]), 1) for frame in (self.frame, later)
        ]
        return np.concatenate(velocities) * np.float32(self.filter.interval_us)

    def advance(self) -> None:
        self.passes_left, self._repeated = self.passes_left - 1, True
        if not self.passes_left:
            if self.filter.interval_us >= _MIN_INTERVAL_US:
                self.filter.commit()
            self._next_frame()

    def _next_frame(self) -> None:
        frame = next(self._frames, None)
        if frame is None:
            self.finished = True
            return
        self.frame, self._repeated = frame, False
        self.passes_left = self.filter.passes
        self.filter.events.add(self.clip.events(frame + self.options.backward))


def coded_step(network: nn.Module, channels: Tensor, context: Tensor, state: Tensor) -> tuple[Tensor, ...]:
    """Takes and gives codes, as the exported graph does. The maps come first, as they are."""
    maps, flows, state = network(from_codes(channels), [context, state])
    return maps, to_codes(maps), flows.contiguous(), state


def with_step(networks: nn.ModuleDict, graph: str) -> nn.ModuleDict:
    """The networks that a pass needs, with `graph` as its step."""
    return nn.ModuleDict({"seed": networks["seed"], "step": networks[graph]})


def run_step(
    networks: nn.ModuleDict, passes: Sequence[ClipPass], step: Callable[..., tuple[Tensor, ...]] = coded_step
) -> tuple[Tensor, Tensor]:
    """Takes each pass as far as its `update`. Returns the network's maps and flows."""
    device = next(networks.parameters()).device
    for one in passes:
        if one.state is None:
            one.state = networks["seed"](torch.from_numpy(one.start.picture)[None, None].to(device))[0].float()
    channels, context = (
        torch.from_numpy(np.stack(parts)).to(device) for parts in zip(*(one.inputs() for one in passes), strict=True)
    )
    states = torch.stack([one.state for one in passes if one.state is not None])
    states.requires_grad_(torch.is_grad_enabled())  # Or a compiler would need a second graph for detached ones.
    maps, codes, flows, states = step(networks["step"], channels, context, states)
    arrays = [output.detach().cpu().numpy() for output in (codes, flows)]
    for one, state, *outputs in zip(passes, states, *arrays, strict=True):
        one.filter.update(*outputs)
        one.state = state
    return maps, flows


def typical_inputs(networks: nn.ModuleDict, passes: Sequence[ClipPass]) -> Iterator[dict[str, np.ndarray]]:
    """Some of the step's, on the way through `passes`."""
    for one in finished_frames(networks, passes):
        if one.frame % _TYPICAL_EVERY == 1 and one.state is not None:
            channels, context = (torch.tensor(part[None]) for part in (one.filter.channels, one.filter.context))
            inputs = {"planes": from_codes(channels), "context": context, "state_0": one.state[None]}
            yield {name: value.cpu().contiguous().numpy() for name, value in inputs.items()}


@torch.no_grad()
def finished_frames(networks: nn.ModuleDict, passes: Sequence[ClipPass]) -> Iterator[ClipPass]:
    """Runs `passes` to their ends, yielding each whenever its `filter` holds a finished frame."""
    while passes := [one for one in passes if not one.finished]:
        run_step(networks, passes)
        for one in passes:
            if one.passes_left == 1:
                yield one
            one.advance()
