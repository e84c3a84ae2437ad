"""A pass from each of a hold's two keyframes, and a mixer that makes one picture of both."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import zip_longest
from typing import Protocol

import numpy as np

from capture_app.analysis.keyframes.contrast_thresholds import ContrastThresholds
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.hold import ENDLESS_US, Hold
from capture_app.reconstruction.pass_start import PassStart
from capture_app.reconstruction.spool import ArraySpool
from drivers.formats.events import Events
from drivers.prefetch import prefetch

Channels = dict[str, np.ndarray]  # For the mixer, by name.
PICTURES = ("forward", "backward", "keyframe_0", "keyframe_1")  # Every mixer's first channels.

_STEPS_APART = 12  # How far one pass may get ahead of the other.


class Pass(Protocol):
    """A recurrent network's run away from one keyframe, in either direction of time."""

    def add(self, events: Events) -> None: ...

    def step(self, t_us: int, thresholds: ContrastThresholds) -> np.ndarray:
        """Returns the picture after the events added so far, in a form that `to_grey` takes."""

    def mixer_channels(self) -> Channels:
        """What the mixer may want to know of the latest step."""


class Mixer(Protocol):
    def set(self, channels: Mapping[str, np.ndarray]) -> None:
        """Keeps those that it takes, and passes over any others."""

    def run(self) -> np.ndarray: ...


class _StoredPass:
    """Each frame's channels. Pictures are kept in 8 bits."""

    def __init__(self) -> None:
        self._spool, self._names = ArraySpool(), list[list[str]]()

    def store(self, steps: Iterable[Channels]) -> Iterator[int]:
        """Yields after each step."""
        for channels in steps:
            self._names.append(list(channels))
            self._spool.append([to_grey(one) if one.ndim == 2 else one for one in channels.values()])
            yield len(self._names)

    def __getitem__(self, index: int) -> Channels:
        return dict(zip(self._names[index], self._spool[index], strict=True))

    def close(self) -> None:
        self._spool.close()


def mixed_pictures(
    hold: Hold,
    following: Keyframe,
    times: Sequence[int],
    start_pass: Callable[[PassStart, np.ndarray], Pass],
    mixer: Mixer,
    side_by_side: bool = False,
) -> Iterator[tuple[np.ndarray, Channels]]:
    """Both passes step at `times`, which end by the blind time. `start_pass` also gets the other keyframe's picture."""
    start, end = PassStart.after(hold.keyframe, hindsight=following), PassStart.before(following)
    mixer.set({"keyframe_0": start.picture, "keyframe_1": end.picture})
    edges = [-ENDLESS_US, *times, ENDLESS_US]

    def steps(own: PassStart, other: PassStart) -> Iterator[Channels]:
        run, name = start_pass(own, other.picture), PICTURES[own.backward]
        for index in range(len(times))[:: -1 if own.backward else 1]:
            for events in hold.events(*edges[index + own.backward :][:2]):
                run.add(events)
            at_keyframe = own.backward and times[index] == own.t_us
            picture = own.picture if at_keyframe else run.step(times[index], following.thresholds)
            yield {name: picture, **run.mixer_channels()}

    with closing(_StoredPass()) as backwards, closing(_StoredPass()) as forwards:
        forward, storing = steps(start, end), backwards.store(steps(end, start))
        if side_by_side:  # A step shares out badly among cores, and two passes perfectly.
            with closing(prefetch(storing, _STEPS_APART)) as beside:
                deque(zip_longest(beside, forwards.store(forward)), 0)
            forward = (forwards[index] for index in range(len(times)))
        else:
            deque(storing, 0)
        for index, channels in enumerate(forward):
            channels = channels | backwards[-1 - index] | {"frame_share": np.array(index / max(len(times) - 1, 1))}
            mixer.set(channels)
            yield mixer.run(), channels
