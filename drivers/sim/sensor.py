"""The simulated event sensor.

Each photoreceptor is a capacitor that the light charges and an exponential load drains, so it follows log intensity
quickly in the light and integrates in the dark. In terms of its `darkness` w, the reciprocal of the intensity that it
has settled to, that is linear: dw/dt = (1 - intensity · w) / lag. Only pixels that fire need a logarithm.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from drivers.formats.events import Columns, Events, Size

STEP_US = 2000
_STEP = STEP_US / 1e6
_MAX_PER_STEP = 12  # Events from one pixel.
_BLIND = 0.0  # The OFF limit of a pixel whose refractory time outlasts the step. Any darkness crosses it.
_NEGLIGIBLE_STEPS = 0.3
_LEAK_EVERY_US = 10 * STEP_US
_RUN = 128  # Pixels of a row that are passed over together, once nothing changes in them.
_SETTLED, _READ = range(2)  # What is known of a run: its darkness has stopped changing; none of it has crossed a limit.


@dataclass(frozen=True)
class SensorModel:
    """An intensity of 1 is white paper at a quarter aperture."""

    on_threshold: float = 0.25
    off_threshold: float = 0.27
    mismatch: float = 0.05  # Relative spread of the thresholds between pixels.
    jitter: float = 0.04  # And between one pixel's events.
    lag: float = 3e-4  # The time constant in seconds at an intensity of 1.
    dark_current: float = 1e-3
    lowpass: bool = False  # The other usual model: log intensity through a filter whose bandwidth goes with the light.
    refractory_us: float = 100.0
    trail_us: int = 0  # Drops an event that repeats its pixel's polarity within this time, as the TRAIL filter does.
    noise_hz: float = 0.2  # Per pixel, in the light.
    dark_noise_hz: float = 0.4
    noise_on_share: float = 0.65
    hot_share: float = 5e-5
    hot_hz: float = 150.0
    leak_hz: float = 0.0  # ON events from each pixel's reference leaking away.
    drop_share: float = 0.0  # Of the events, lost at random after their pixel was reset.
    readout_hz: float = 600.0  # The most events that can be read, per pixel and second.


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _expose(
    scenes: tuple[np.ndarray, np.ndarray],
    gain: np.ndarray,
    dark_current: np.float32,
    rate: np.float32,
    darkness: tuple[np.ndarray, np.ndarray],
    runs: np.ndarray,
) -> None:
    """Takes the scene, and what each run saw when it settled."""
    (scene, seen), (before, now) = scenes, darkness
    for y in range(scene.shape[0]):
        for run in range(runs.shape[1]):
            left, right = np.uint64(run * _RUN), np.uint64(min((run + 1) * _RUN, scene.shape[1]))
            changed = False
            if runs[y, run, _SETTLED]:
                for x in range(left, right):
                    changed |= scene[y, x] != seen[y, x]
                if not changed:
                    continue
            changed = False
            for x in range(left, right):
                now[y, x] = (before[y, x] + rate) / (np.float32(1) + rate * (scene[y, x] * gain[x] + dark_current))
                changed |= now[y, x] != before[y, x]
            runs[y, run, _SETTLED], runs[y, run, _READ] = not changed, False
            if not changed:
                for x in range(left, right):
                    seen[y, x] = scene[y, x]


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _find_crossed(
    now: np.ndarray, limits: np.ndarray, y: int, runs: np.ndarray, crossed: np.ndarray, columns: np.ndarray
) -> int:
    """Fills `columns` with those of row `y` that are beyond a limit, and returns their count."""
    count = np.uint64(0)
    for run in range(runs.shape[1]):
        if runs[y, run, _READ]:
            continue
        left, right, some = np.uint64(run * _RUN), np.uint64(min((run + 1) * _RUN, now.shape[1])), np.uint8(0)
        for x in range(left, right):
            crossed[x] = (now[y, x] > limits[0, y, x]) | (now[y, x] < limits[1, y, x])
            some |= crossed[x]
        runs[y, run, _READ] = not some
        for x in range(left, right if some else left):  # Without a branch, which the CPU could not predict.
            columns[count] = x
            count += np.uint64(crossed[x])
    return int(count)


def _expose_lowpass(
    scene: np.ndarray, gain: np.ndarray, dark_current: np.float32, rate: np.float32, before: np.ndarray, now: np.ndarray
) -> None:
    intensity = scene * gain + dark_current
    speed = rate * intensity
    np.multiply(before, np.exp(np.log(intensity * before) * speed / (-1 - speed)), out=now)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _read_out(
    darkness: tuple[np.ndarray, np.ndarray],
    limits: np.ndarray,
    thresholds: np.ndarray,
    jitter: np.ndarray,
    refractory: float,
    blind: np.ndarray,
    runs: np.ndarray,
    first_row: int,
    budget: int,
    fired: np.ndarray,
) -> tuple[int, int]:
    """Fills `fired` with rows of (µs into the step, x, y, p). Returns their count and the row to read next."""
    before, now = darkness
    height, width = now.shape
    count = 0
    crossed, columns = np.empty(width, np.uint8), np.empty(width + 1, np.uint16)
    for offset in range(height):
        y = (first_row + offset) % height
        if count >= budget:
            return count, y
        row, off_limit, on_limit = now[y], limits[0, y], limits[1, y]
        for x in columns[: _find_crossed(now, limits, y, runs, crossed, columns)]:
            if off_limit[x] == _BLIND:
                blind[y, x] -= 1
                if blind[y, x] <= 0:
                    woken = row[x] + blind[y, x] * (row[x] - before[y, x])
                    off_limit[x] = woken * np.exp(thresholds[0, y, x])
                    on_limit[x] = woken * np.exp(-thresholds[1, y, x])
                continue
            p = int(row[x] < on_limit[x])
            sign = 1.0 - 2.0 * p
            # Levels are log darkness, counted in the direction of the change.
            start, end = sign * np.log(before[y, x]), sign * np.log(row[x])
            level = max(sign * np.log(limits[p, y, x]), start)  # A pixel kept waiting loses what passed meanwhile.
            change, reference, step = max(end - start, 1e-6), end, 0.0
            for _ in range(_MAX_PER_STEP):
                microsecond = min(max(int((level - start) / change * STEP_US), 0), STEP_US - 1)
                fired[count, 0], fired[count, 1], fired[count, 2], fired[count, 3] = microsecond, x, y, p
                count += 1
                reference = min(level + change * refractory, end)
                blind[y, x] = min(level - end, 0.0) / change + refractory
                step = thresholds[p, y, x] * jitter[count % len(jitter)]
                level = reference + step
                if level > end:
                    break
            limits[p, y, x] = np.exp(sign * (reference + step))
            limits[1 - p, y, x] = np.exp(sign * (reference - thresholds[1 - p, y, x]))
            if blind[y, x] > _NEGLIGIBLE_STEPS:
                off_limit[x] = _BLIND
    return count, first_row


@njit(nogil=True, cache=True)
def _in_time_order(fired: np.ndarray, start_us: int, out: Columns) -> None:
    places = np.zeros(STEP_US + 1, np.int64)
    for index in range(len(fired)):
        places[fired[index, 0] + 1] += 1
    places = np.cumsum(places)
    ts, xs, ys, ps = out
    rows = fired.reshape(-1).view(np.int64)
    for index in range(len(fired)):  # Whole rows, and into one array: each write is far from the last.
        microsecond = np.uint16(fired[index, 0])
        ts[np.uint64(places[microsecond])] = rows[index]
        places[microsecond] += 1
    for index in range(len(ts)):
        row = ts[index]
        ts[index], xs[index], ys[index], ps[index] = start_us + (row & 0xFFFF), row >> 16, row >> 32, row >> 48


@njit(nogil=True, cache=True)
def _pass_trail_filter(events: Columns, trail_us: int, muted_until: np.ndarray) -> np.ndarray:
    ts, xs, ys, ps = events
    passed = np.empty(len(ts), np.bool_)
    for index in range(len(ts)):
        t, x, y, p = ts[index], xs[index], ys[index], ps[index]
        passed[index] = t >= muted_until[p, y, x]
        muted_until[p, y, x], muted_until[1 - p, y, x] = t + trail_us, 0
    return passed


@njit(nogil=True, cache=True)
def _noisy_pixels(
    candidates: np.ndarray, hot: np.ndarray, draws: np.ndarray, darkness: np.ndarray, rates: tuple[float, float, float]
) -> np.ndarray:
    """The `candidates` come at the higher of the rates in the light and in the dark."""
    light_hz, dark_hz, hot_hz = rates
    pixels, count = np.empty(len(draws), np.int64), 0
    for index, pixel in enumerate(candidates):
        pixels[count] = pixel
        count += draws[index] * max(light_hz, dark_hz) < (dark_hz if darkness.flat[pixel] > 50 else light_hz)
    for index, pixel in enumerate(hot):
        pixels[count] = pixel
        count += draws[len(candidates) + index] < hot_hz * _STEP
    return pixels[:count]


@njit(nogil=True, cache=True, boundscheck=True)
def _place_noise(pixels: np.ndarray, draws: np.ndarray, on_share: float, width: int, fired: np.ndarray) -> None:
    for index, pixel in enumerate(pixels):
        fired[index, 0], fired[index, 3] = int(draws[0, index] * STEP_US), draws[1, index] < on_share
        fired[index, 1], fired[index, 2] = pixel % width, pixel // width


class Sensor:
    def __init__(self, size: Size, model: SensorModel, rng: np.random.Generator) -> None:
        self._size, self._rng = size, rng
        self._mismatch = rng.lognormal(0, model.mismatch, (2, *size.shape))
        self.retune(model)
        self._jitter = rng.lognormal(0, model.jitter, 8192).astype(np.float32)
        self._hot = rng.integers(0, size.pixels, round(model.hot_share * size.pixels))
        self._budget = max(round(model.readout_hz * size.pixels * _STEP), 1)
        self._fired = np.empty((self._budget + _MAX_PER_STEP * size.width + size.pixels, 4), np.int16)
        self._muted_until = np.zeros((2, *size.shape), np.int64)
        self._darkness = (np.empty(size.shape, np.float32), np.empty(size.shape, np.float32))
        self._limits: np.ndarray | None = None
        self._blind = np.zeros(size.shape, np.float32)  # How many more steps each pixel's refractory time lasts.
        self._row = 0
        self._runs = np.zeros((size.height, -(-size.width // _RUN), 2), np.bool_)
        self._seen = np.empty(size.shape, np.float32)

    def retune(self, model: SensorModel) -> None:
        """Takes on new thresholds, refractory time and filter. The pixels stay the ones that they are."""
        self._model, self._gain = model, np.zeros(0)
        nominal = np.array([model.off_threshold, model.on_threshold])[:, None, None]
        self._thresholds = (nominal * self._mismatch).astype(np.float32)

    @property
    def settled_to(self) -> np.ndarray:
        """The intensity that each pixel has got to so far."""
        return 1 / self._darkness[1]

    @property
    def reference(self) -> np.ndarray:
        """The intensity that each pixel compares its own with."""
        assert self._limits is not None
        off_limit = self._limits[0]
        return 1 / np.where(off_limit == _BLIND, self._darkness[1], off_limit * np.exp(-self._thresholds[0]))

    def step(self, scene: np.ndarray, gain: np.ndarray, start_us: int) -> Events:
        """Returns the events of the next STEP_US, in which each column of `scene` is dimmed by its `gain`."""
        model = self._model
        if self._limits is None:
            self._limits = self._settle(scene * gain)
        self._darkness = before, now = self._darkness[1], self._darkness[0]
        dark_current, rate = np.float32(model.dark_current), np.float32(_STEP / model.lag)
        if model.lowpass or not np.array_equal(gain, self._gain):
            self._runs[:], self._gain = False, gain.copy()
        if model.lowpass:
            _expose_lowpass(scene, gain, dark_current, rate, before, now)
        else:
            _expose((scene, self._seen), gain, dark_current, rate, self._darkness, self._runs)
        if model.leak_hz and start_us % _LEAK_EVERY_US < STEP_US:
            self._limits *= np.exp(self._thresholds[0] * np.float32(model.leak_hz * _LEAK_EVERY_US / 1e6))
            self._runs[..., _READ] = False
        count, self._row = _read_out(
            self._darkness,
            self._limits,
            self._thresholds,
            self._jitter[self._rng.integers(len(self._jitter) // 2) :],
            model.refractory_us / STEP_US,
            self._blind,
            self._runs,
            self._row,
            self._budget,
            self._fired,
        )
        events = Events.allocate(self._add_noise(now, count))
        _in_time_order(self._fired[: len(events)], start_us, events.columns)
        if model.drop_share:
            events = events[self._rng.random(len(events)) >= model.drop_share]
        if model.trail_us:
            return events[_pass_trail_filter(events.columns, model.trail_us, self._muted_until)]
        return events

    def _settle(self, intensity: np.ndarray) -> np.ndarray:
        darkness = self._darkness[1]
        darkness[:] = 1 / (intensity + self._model.dark_current)
        reference = darkness * np.exp(self._rng.uniform(-0.5, 0.5, darkness.shape) * self._thresholds.min(axis=0))
        return (reference * np.exp([self._thresholds[0], -self._thresholds[1]])).astype(np.float32)

    def _add_noise(self, darkness: np.ndarray, count: int) -> int:
        """After the `count` events that have fired. Returns how many there are then."""
        model, rng, size = self._model, self._rng, self._size
        max_hz = max(model.noise_hz, model.dark_noise_hz)
        pixels = rng.integers(0, size.pixels, rng.poisson(max_hz * size.pixels * _STEP))
        rates = float(model.noise_hz), float(model.dark_noise_hz), float(model.hot_hz)
        pixels = _noisy_pixels(pixels, self._hot, rng.random(len(pixels) + len(self._hot)), darkness, rates)
        _place_noise(pixels, rng.random((2, len(pixels))), float(model.noise_on_share), size.width, self._fired[count:])
        return count + len(pixels)
