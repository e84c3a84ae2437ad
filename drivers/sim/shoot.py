"""Films a scene through an iris curve directly, without a lens or a clock: for training, tests and benchmarks."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from drivers.formats.events import TRIGGER, EventPacket, Events, Size
from drivers.formats.evt3_writer import Evt3Writer
from drivers.formats.header import evt3_header
from drivers.sim.optics import Optics
from drivers.sim.scene import Scene
from drivers.sim.sensor import STEP_US, Sensor, SensorModel

_PACKET_US = 10 * STEP_US


def iris_curve(
    openings: list[float], ramp: float = 0.13, dwell: float = 0.0, aperture: float = 0.25, ease: float = 0.0
) -> Callable[[float], float]:
    """The aperture over time, closing before each of `openings`. `ease` goes from a steady speed to a smooth one."""

    def at(t: float) -> float:
        distance = min((max(t - opening, opening - dwell - t, 0.0) for opening in openings), default=ramp)
        share = min(distance / ramp, 1.0)
        return aperture * ((1 - ease) * share + ease * share**2 * (3 - 2 * share))

    return at


def shoot(
    size: Size,
    scene: Scene,
    iris: Callable[[float], float],
    seconds: float,
    model: SensorModel | None = None,
    optics: Optics | None = None,
    seed: int = 0,
    watch: Callable[[int, Sensor], None] | None = None,
) -> Iterator[EventPacket]:
    """The sensor's clock starts at 0. `watch` sees it after each step, with the time."""
    sensor, optics = Sensor(size, model or SensorModel(), np.random.default_rng(seed)), optics or Optics()
    for packet_us in range(0, round(seconds * 1e6), _PACKET_US):
        parts = []
        for start_us in range(packet_us, packet_us + _PACKET_US, STEP_US):
            end = (start_us + STEP_US) / 1e6
            gain = optics.gain(iris(end), size.width) * np.float32(optics.lamp(end))
            parts.append(sensor.step(scene.render(end), gain, start_us))
            if watch:
                watch(start_us + STEP_US, sensor)
        yield EventPacket(Events.join(parts), np.empty(0, TRIGGER), packet_us + _PACKET_US)


def write_raw(path: Path, size: Size, packets: Iterable[EventPacket]) -> Path:
    writer = Evt3Writer(size)
    with path.open("wb") as file:
        file.write(evt3_header(size))
        file.writelines(writer.encode(packet.events, packet.until_us) for packet in packets)
    return path
