"""The live picture: the filter steps on a fixed grid of times, and frames in between are drawn from its last step."""

import threading
from collections.abc import Iterator

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction import grid
from capture_app.reconstruction.flow_filter.filter_pass import FilterPass
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.pass_start import PassStart, earlier_picture
from capture_app.reconstruction.runtime.networks import Networks
from drivers.formats.events import Events

_UNNOTICED_US = 20_000  # A closing darkens the picture for about this long before it is recognised.


class LiveFilter:
    def __init__(self, networks: Networks, keyframe: Keyframe) -> None:
        start, self._gamma = PassStart.after(keyframe), networks.manifest.gamma
        self._pass = FilterPass(networks, start, earlier_picture(keyframe, start))
        self._thresholds_at, self._inside = keyframe.thresholds_at, tuple(map(slice, start.picture.shape))
        self._tone = start.tone
        self._estimates = [self._pass.estimate()]  # The last two: a held picture may rest on the one before the last.
        self._events: list[Events] = []  # Since the first of those.
        self._last_event_us, self._lock = keyframe.t_us - 1, threading.Lock()

    def add(self, events: Events) -> None:
        if len(events):
            with self._lock:
                self._events.append(events)
                self._last_event_us = int(events.t[-1])

    def advance(self, t_us: int, shed: bool = False) -> None:
        """There is no step where there is no event, and none just after the keyframe."""
        while True:
            with self._lock:
                last, events = self._estimates[-1], self._events.copy()
            soonest_us = last.t_us + grid.INTERVAL_US // 2
            if t_us < grid.after(soonest_us) or not (first := next(_between(events, last.t_us, t_us), None)):
                return
            due_us = grid.after(max(int(first.t[0]), soonest_us))
            if due_us > t_us:
                return
            if shed:  # Two steps in one lose little. A longer backlog goes in shares, since the flow must be found.
                due_us = min(grid.latest(due_us + max((t_us - due_us) // 4, grid.INTERVAL_US + 1)), grid.latest(t_us))
            for part in _between(events, last.t_us, due_us):
                self._pass.add(part)
            self._pass.advance(due_us, self._thresholds_at(due_us))
            estimate = self._pass.estimate()
            with self._lock:
                self._estimates = [last, estimate]
                self._events = [part for part in self._events if part.t[-1] >= last.t_us]

    def picture(self, t_us: int) -> np.ndarray:
        with self._lock:
            estimate, events = self._estimates[-1 if self._estimates[-1].t_us <= t_us else 0], self._events.copy()
        scene = estimate.scene_at(t_us, _between(events, estimate.t_us, t_us), self._thresholds_at(t_us))
        return to_grey(self._tone.grey(scene[self._inside]), self._gamma)

    def held(self) -> np.ndarray:
        return self.picture(max(self._last_event_us - _UNNOTICED_US, self._estimates[0].t_us))


def _between(parts: list[Events], from_us: int, before_us: int) -> Iterator[Events]:
    for part in parts:
        if part.t[-1] >= from_us and len(inside := part.split(from_us)[1].split(before_us)[0]):
            yield inside
