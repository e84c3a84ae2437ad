"""Measures with the camera what no data sheet says about an iris."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from capture_app.acquisition.rig import RigDevices
from capture_app.analysis.segmentation.ticks import TICK
from capture_app.calibration.probe import IrisProbe, StepResponse
from capture_app.schema.calibration import IrisCalibration
from capture_app.schema.schedule import Schedule
from drivers.errors import UserError
from drivers.lenses.base import IrisTravel

_SPEEDS = (1.0, 0.5, 0.25)
_MIN_SWING = 2.0  # Events per pixel between the two ends.
_FAINTEST = 0.25
_MARGIN = 0.02  # Of the travel: how far beyond first light the iris closes.
_STEPS_TO_OPEN = 16


def measure_iris(rig: RigDevices, announce: Callable[[str], None]) -> IrisCalibration:
    """The scene must be lit and still. Leaves the iris open and the camera closed."""
    lens = rig.lens
    if lens.info.manual:
        raise UserError("A manual iris has no motor to calibrate.")
    rig.camera.configure(replace(rig.camera.info.settings, trail_ms=0))
    probe = IrisProbe(rig)
    lens.set_speed(lens.info.max_speed)
    rest = lens.info.travel.position(Schedule().aperture)
    try:
        announce("Finding which way the iris closes.")
        shut, wide = _find_ends(probe, *lens.info.iris_range)
        rest = wide
        announce("Finding first light.")
        first_light = _find_first_light(probe, shut, wide)
        announce("Finding where it is fully open.")
        fully_open = _find_fully_open(probe, first_light, wide)
        closed = sorted((shut, first_light, round(first_light - _MARGIN * (fully_open - first_light))))[1]
        travel = IrisTravel(closed, first_light, fully_open, calibrated=True)
        rest = travel.position(Schedule().aperture)

        probe.move(rest, settle=0.5)
        dark = _goes_dark(probe.move(closed, settle=0.8))

        announce("Timing the moves.")
        delays, ramps, overheads = [], {}, []
        for speed in _SPEEDS:
            pulses = Schedule(speed=speed).pulses_per_second(lens.info)
            lens.set_speed(pulses)
            # Pixels answer at once only in the light, and only if it goes on changing the same way.
            probe.move(travel.position(0.15))
            probe.move(travel.position(0.25), settle=0.4)
            delay, ramps[speed] = _time(probe.move(travel.position(0.5)))
            delays.append(delay)
            overheads.append(ramps[speed] - abs(travel.position(0.5) - travel.position(0.25)) / pulses)
    finally:
        probe.finish(rest)
    travel = replace(travel, overhead=round(max(overheads[0], 0.0), 3))
    return IrisCalibration(made=datetime.now(UTC), travel=travel, dark=dark, delay=min(delays), ramps=ramps)


def _find_ends(probe: IrisProbe, lowest: int, highest: int) -> tuple[int, int]:
    probe.move(highest, settle=0.5)
    swing = probe.move(lowest, settle=0.3).total - probe.move(highest, settle=0.3).total
    if abs(swing) < 2 * _MIN_SWING:
        raise UserError("The camera saw no change as the iris moved. Take the cap off and aim at a lit, still scene.")
    ends = (highest, lowest) if swing > 0 else (lowest, highest)
    probe.move(ends[1], settle=0.3)
    return ends


def _goes_dark(closing: StepResponse) -> bool:
    """In the dark, pixels are slow and go on falling long after the iris stops. In leaked light they settle."""
    return closing.between(closing.done + 0.15, closing.done + 0.8) < -0.5


def _find_first_light(probe: IrisProbe, shut: int, wide: int) -> int:
    dark, lit = shut, wide
    while abs(lit - dark) > max(abs(wide - shut) / 400, 1):
        middle = (dark + lit) // 2
        noise = probe.move(shut, settle=1.5).net[-round(0.3 / TICK) :].mean()
        response = probe.move(middle, settle=0.6)
        if response.total > max(noise, 0) * len(response.net) + _FAINTEST:
            lit = middle
        else:
            dark = middle
    return dark


def _find_fully_open(probe: IrisProbe, first_light: int, wide: int) -> int:
    """Some motors go on after the blades have left the light's path."""
    stops = np.linspace(first_light, wide, _STEPS_TO_OPEN + 1).round().astype(int).tolist()
    probe.move(first_light)
    gains = [probe.move(stop, settle=0.2).total for stop in stops[1:]]
    # Each step adds to the logarithm of the area about as much as the one before, times (step - 1) / step.
    for step in range(_STEPS_TO_OPEN // 3, _STEPS_TO_OPEN):
        usual = np.median([gains[earlier] * (earlier + 0.5) for earlier in range(2, step)]) / (step + 0.5)
        if gains[step] < 0.6 * usual and sum(gains[step + 1 :]) < 0.3 * usual * (_STEPS_TO_OPEN - step):
            return round(stops[step] + max(gains[step] / usual, 0) * (stops[step + 1] - stops[step]))
    return wide


def _time(opening: StepResponse) -> tuple[float, float]:
    """Returns the delay until the light began to grow, and for how long it grew."""
    rate = np.convolve(opening.net, np.ones(3) / 3, "same")
    growing = np.flatnonzero(rate > 0.3 * np.quantile(rate, 0.9))
    if opening.total < 0.5 or not len(growing):
        raise UserError("The light did not grow as the iris opened. Keep the scene still and lit, and retry.")
    return round(float(growing[0]) * TICK, 3), round(float(growing[-1] + 1 - growing[0]) * TICK, 3)
