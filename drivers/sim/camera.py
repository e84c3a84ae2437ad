"""The simulated camera: a scene, seen through the simulated iris, as EVT3 bytes."""

import threading
from dataclasses import replace

import numpy as np

from drivers.cameras.base import BIAS_RANGES, CameraInfo, CameraSettings
from drivers.clock import Clock
from drivers.errors import DeviceError
from drivers.formats.events import Size
from drivers.formats.evt3_writer import Evt3Writer
from drivers.sim.motor import AXIS_TRAVEL, IN_FOCUS, Motor
from drivers.sim.optics import Optics
from drivers.sim.room import ROOMS, SceneInRoom
from drivers.sim.scene import Scene
from drivers.sim.sensor import STEP_US, Sensor, SensorModel
from drivers.sim.simulation import Simulation

_STEPS_PER_READ = 4


class YieldingClock(Clock):
    """Real time that waits for the simulation, so a slow machine runs the whole rig in slow motion."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._origin = super().now()
        self._limit = float("inf")

    def now(self) -> float:
        with self._lock:
            real = super().now()
            self._origin = max(self._origin, real - self._limit)
            return real - self._origin

    def allow(self, limit: float) -> None:
        self.now()
        self._limit = limit


class SimulatedCamera:
    """Of the biases, the two thresholds and the refractory time have an effect."""

    temperature = 35.0
    overflows = 0

    def __init__(
        self,
        simulation: Simulation,
        scene: Scene,
        motor: Motor,
        focus: Motor,
        clock: Clock,
        model: SensorModel,
        optics: Optics,
        settings: CameraSettings,
    ) -> None:
        size, seed, start_us = Size(simulation.width, simulation.height), simulation.seed, simulation.start_us
        filters = dict.fromkeys(("rate_control", "trail", "anti_flicker"), False)
        self.info = CameraInfo("sim", "Simulated EVK4", f"SIM{seed:05d}", *size, settings, BIAS_RANGES, filters)
        self.plugged_in = True
        self._motor, self._focus, self._clock, self._model, self.optics = motor, focus, clock, model, optics
        self._scene = SceneInRoom(scene, ROOMS[simulation.room], lambda t: motor.position((self._started or 0) + t))
        self._sensor = Sensor(size, model, np.random.default_rng(seed))
        self._writer = Evt3Writer(size, start_us)
        self._start_us, self._elapsed_us = start_us, 0
        self._started: float | None = None
        self.configure(settings)
        self._apply(settings)

    def configure(self, settings: CameraSettings) -> None:
        self.info.check(settings)
        self._wanted = replace(settings, roi=self.info.settings.roi, trigger=self.info.settings.trigger)

    def read(self, timeout: float) -> bytes:
        if not self.plugged_in:
            raise DeviceError("The camera is disconnected. Check its USB cable.")
        if self._wanted != self.info.settings:
            self._apply(self._wanted)
        if self._started is None:
            self._started = self._clock.now()
        due = self._started + (self._elapsed_us + _STEPS_PER_READ * STEP_US) / 1e6
        if isinstance(self._clock, YieldingClock):
            self._clock.allow(due + 0.25)
        wait = due - self._clock.now()
        self._clock.sleep(min(wait, timeout))
        if wait > timeout:
            return b""
        return b"".join(self._step(self._started) for _ in range(_STEPS_PER_READ))

    def finish(self) -> bytes:
        return b""

    def close(self) -> None:
        self.plugged_in = False
        if isinstance(self._clock, YieldingClock):
            self._clock.allow(float("inf"))

    def _apply(self, settings: CameraSettings) -> None:
        on, off, refractory = (
            2 ** (settings.biases.get(name, 0) / 70) for name in ("bias_diff_on", "bias_diff_off", "bias_refr")
        )
        model = self._model
        tuned = replace(
            model,
            on_threshold=model.on_threshold * on,
            off_threshold=model.off_threshold * off,
            refractory_us=model.refractory_us / refractory,
            trail_us=1000 * settings.trail_ms or model.trail_us,
        )
        self._sensor.retune(tuned)
        self._heard = np.full(self.info.size.shape, settings.roi is None)
        if settings.roi:
            settings.roi.cut(self._heard)[:] = True
        for x, y in settings.masked:
            self._heard[y, x] = False
        self.info = replace(self.info, settings=settings, filters=self.info.filters | {"trail": tuned.trail_us > 0})

    def _step(self, started: float) -> bytes:
        start_us = self._start_us + self._elapsed_us
        middle = (self._elapsed_us + STEP_US / 2) / 1e6
        self._elapsed_us += STEP_US
        defocus = (self._focus.position(started + middle) - IN_FOCUS) / AXIS_TRAVEL.closed
        scene = self.optics.blur(self._scene.render(middle), self._motor.working_aperture(started + middle), defocus)
        gain = self.optics.gain(self._motor.aperture(started + middle), self.info.width)
        events = self._sensor.step(scene, gain * self.optics.lamp(middle), start_us)
        if self.info.settings.roi or self.info.settings.masked:
            events = events[self._heard[events.y, events.x]]
        return self._writer.encode(events, start_us + STEP_US)
