"""Takes the ripple of mains light out of the motion events.

A pixel's mean level over one period has no ripple. But the pixel makes hundreds of events a second, so the slightest
imbalance of its thresholds would soon outweigh the scene. What it gains steadily is therefore learned, and taken off.
"""

import numpy as np
from numba import njit

from capture_app.analysis.segmentation.flicker import Flicker
from drivers.formats.events import Columns, Events, Size

_TOTAL, _NET, _AHEAD, _LAG, _OWED, _IMBALANCE, _SEEN = range(7)
_PERIODS = 2  # In each step. The last one is averaged.
_SIGMA, _FIRST_SIGMA, _PRIOR_EVENTS = 0.01, 0.15, 20.0  # Of a pixel's imbalance: at best, at first, and its weight.
_MAX_SEEN = 600.0  # It changes with the pixel's brightness.
_HYSTERESIS, _STRAY_WEIGHT = 0.2, 1.5

_compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


@_compiled
def _add(events: Columns, end_us: int, period_us: float, pixels: np.ndarray) -> None:
    ts, xs, ys, ps = events
    for index in range(len(ts)):
        pixel, sign = pixels[ys[index], xs[index]], 2.0 * ps[index] - 1.0
        pixel[_TOTAL] += 1
        pixel[_NET] += sign
        pixel[_AHEAD] += sign * max(1 - (end_us - ts[index]) / period_us, 0.0)  # Of the mean level, at the step's end.


@_compiled
def _conclude(pixels: np.ndarray, first: bool, steps: np.ndarray) -> int:
    """Returns how many events the steps make."""
    count = 0
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            pixel, steps[y, x] = pixels[y, x], 0
            if pixel[_TOTAL] == 0 and pixel[_LAG] == 0:
                continue
            total = pixel[_TOTAL] - abs(pixel[_NET])  # Those that cancel each other are the flicker's.
            change = pixel[_NET] - pixel[_AHEAD] + pixel[_LAG] - pixel[_IMBALANCE] * total
            pixel[_LAG], pixel[_TOTAL], pixel[_NET], pixel[_AHEAD] = pixel[_AHEAD], 0, 0, 0
            if first:  # The keyframe shows the mean light, whatever the ripple was at its end.
                change -= min(max(change, -total / 6), total / 6)
            weight = pixel[_SEEN] + _PRIOR_EVENTS
            limit = total * (_SIGMA + _FIRST_SIGMA * _PRIOR_EVENTS / weight)
            owed = pixel[_OWED] + change
            drift = min(max(owed, -limit), limit)
            pixel[_SEEN] = min(pixel[_SEEN] + total * (not first), _MAX_SEEN)  # The first taught nothing.
            steps[y, x] = np.sign(owed) * int(abs(owed - drift) + 0.5 - _HYSTERESIS)
            pixel[_OWED] = owed - drift - steps[y, x]
            # An edge makes several events at once, and an imbalance one now and then.
            stray = _STRAY_WEIGHT * steps[y, x] * (abs(steps[y, x]) == 1 and total >= _PERIODS)
            pixel[_IMBALANCE] += (drift + stray) / (weight + total)
            count += abs(steps[y, x])
    return count


@_compiled
def _write_steps(steps: np.ndarray, t_us: int, events: Columns) -> None:
    ts, xs, ys, ps = events
    index = 0
    for y in range(steps.shape[0]):
        for x in range(steps.shape[1]):
            for _ in range(abs(steps[y, x])):
                ts[index], xs[index], ys[index], ps[index] = t_us, x, y, steps[y, x] > 0
                index += 1


class FlickerFilter:
    """Gives out the scene's changes as events, at the end of each mains cycle."""

    def __init__(self, size: Size, flicker: Flicker) -> None:
        self.hz = flicker.hz
        self._pixels = np.zeros((*size.shape, _SEEN + 1), np.float32)
        self._pixels[..., _IMBALANCE] = (1 - flicker.balance**2) / (1 + flicker.balance**2)
        self._steps = np.zeros(size.shape, np.int32)
        self._end_us: int | None = None
        self._first = True

    def feed(self, events: Events, until_us: int) -> list[Events]:
        """No later call has events before `until_us`."""
        found = []
        while len(events) or self._end_us is not None:
            if self._end_us is None:
                self._end_us = self._step_end(int(events.t[0]))
            inside, events = events.split(self._end_us)
            _add(inside.columns, self._end_us, 1e6 / self.hz, self._pixels)
            if until_us < self._end_us and not len(events):
                break
            found.append(Events.allocate(_conclude(self._pixels, self._first, self._steps)))
            _write_steps(self._steps, self._end_us - 1, found[-1].columns)
            self._end_us, self._first = None, False
        return [part for part in found if len(part)]

    def resume(self, counts: np.ndarray) -> None:
        """Takes the events of a false alarm, whose times are lost. They come out with the next step."""
        self._pixels[..., _TOTAL] += counts[1] + counts[0]
        self._pixels[..., _NET] += counts[1] - counts[0]
        self._end_us = None

    def restart(self, *blind_counts: np.ndarray) -> None:
        """At a keyframe, whose closing's and opening's counts it rids of the ripple. What it has learned stays."""
        for counts in blind_counts:
            net = np.round(counts[1] - counts[0] - 2 * self._pixels[..., _IMBALANCE] * counts.min(axis=0))
            counts[0], counts[1] = np.maximum(-net, 0), np.maximum(net, 0)
        self._pixels[..., : _OWED + 1] = 0
        self._end_us, self._first = None, True

    def _step_end(self, t_us: int) -> int:
        """A step that has not got a whole period left runs on into the next."""
        step = _PERIODS * 1_000_000
        return ((t_us * self.hz + step // _PERIODS) // step + 1) * step // self.hz
