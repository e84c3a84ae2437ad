"""Seeded rooms with three openings each, in which the scene, the sensor, the iris and the light all vary."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capture_app.analysis.segmentation.ticks import TICK_US, TickCounter
from drivers.formats.events import Size
from drivers.sim import scene
from drivers.sim.optics import Optics
from drivers.sim.room import Room, SceneInRoom
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve
from models.training.scenes import RandomShot, load_photos, random_stage, spread

SIZE = Size(88, 56)
LIGHTS = ("fade", "cloud", "dip", "shadow", "lamp-off", "lamp-on", "lamp-off-on")
RIGS = ("flicker", "night", "leak", "slow", "shake", "trail")
OTHERS = ("by-hand", "card", "plain", "quick", "blink", "starts-closed", "trail+night", "trail+slow")
KINDS = ("steady", *LIGHTS, *RIGS, "trail+fade", "mixed", "trail+mixed", *OTHERS)


class Move(NamedTuple):
    """A closing and the opening after it, in seconds."""

    opening: float
    ramp: float
    dwell: float

    @property
    def closing(self) -> float:
        return self.opening - self.dwell - self.ramp

    def opens_at(self, t_us: int) -> bool:
        """Pixels answer late, and the more so on a slow ramp."""
        return -0.03 < t_us / 1e6 - self.opening < 0.04 + 0.4 * self.ramp


class CountedRoom(NamedTuple):
    moves: list[Move]
    start_us: int
    counts: np.ndarray  # By tick, polarity and cell.

    def since(self, t: float) -> "CountedRoom":
        """As if the recording began then."""
        skipped = max(round(t * 1e6) - self.start_us, 0) // TICK_US
        return CountedRoom(self.moves, self.start_us + skipped * TICK_US, self.counts[skipped:])


def _changes(light: str, t: float, rng: np.random.Generator) -> list[tuple[float, float]]:
    """The room's light, which starts to change at `t`."""
    low, lamp, switching = rng.uniform(0.25, 0.7), spread(rng, 0.03, 0.5), rng.choice([0.002, 0.002, 0.02, 0.06])
    low, seconds, stay = {
        "fade": (low, spread(rng, 0.08, 0.5), rng.choice([rng.uniform(0.2, 0.7), 99], p=[0.6, 0.4])),
        "cloud": (low, rng.uniform(0.7, 3), rng.uniform(0, 0.5)),
        "dip": (low, spread(rng, 0.08, 0.4), rng.choice([0, rng.uniform(0, 0.3)])),
        "shadow": (low, spread(rng, 0.08, 0.4), rng.uniform(0, 0.3)),
        "lamp-off-on": (lamp, switching, rng.uniform(0.15, 1.1)),
        "blink": (low**0.4, switching, lamp / 2),
    }.get(light, (max(lamp, 0.15), switching, 99))
    changes = [(t, 1.0), (t + seconds, low), (t + seconds + stay, low), (t + 2 * seconds + stay, 1.0)]
    inverted = light == "lamp-on" or (light == "fade" and rng.random() < 0.25)
    return [(time, low / level) for time, level in changes] if inverted else changes


class _Slowed(NamedTuple):
    """Things then cross this small picture as they would one of 256 pixels."""

    stage: scene.Scene

    def render(self, t: float) -> np.ndarray:
        return self.stage.render(t * SIZE.width / 256)


def _card(t: float, rng: np.random.Generator) -> scene.Sprite:
    """A dark card that passes through the view once, within two seconds of `t`."""
    width, period = round(spread(rng, 0.4, 3) * SIZE.width), spread(rng, 0.4, 2)
    dark = np.full((2 * SIZE.height, width), spread(rng, 0.005, 0.1), np.float32)
    reach, period = 10 * (width + SIZE.width), 20 * np.pi * period * SIZE.width / 256
    phase = -2 * np.pi * (t + 0.9) * SIZE.width / 256 / period
    path = scene.Sway(((SIZE.width - width) / 2, -5), (reach * rng.choice([-1, 1]), 0), (period, 1), (phase, 0))
    return scene.Sprite(dark, np.ones_like(dark), path)


def random_shot(kind: str, photos: list[np.ndarray], rng: np.random.Generator) -> tuple[RandomShot, list[Move]]:
    """In half of those whose light changes, it does so before the first opening."""
    traits = set(kind.split("+"))
    if "mixed" in traits:
        traits |= {str(rng.choice(LIGHTS)), str(rng.choice(RIGS[:-1]))}
    if traits & {"card", "plain", "starts-closed"} and rng.random() < 0.3:
        traits.add("trail")
    threshold, night = spread(rng, 0.16, 0.4), "night" in traits
    sensor = SensorModel(
        on_threshold=threshold,
        off_threshold=threshold * spread(rng, 0.8, 1.3),
        mismatch=spread(rng, 0.03, 0.12),
        lag=spread(rng, 1e-4, 2e-3),
        dark_current=spread(rng, 1e-4, 1e-3 if night else 3e-3),
        lowpass=rng.random() < 0.5,
        refractory_us=spread(rng, 10, 400),
        trail_us=100_000 * ("trail" in traits),
        noise_hz=spread(rng, 0.02, 0.5),
        dark_noise_hz=spread(rng, 0.05, 1),
        noise_on_share=rng.uniform(0.45, 0.8),
        hot_share=4e-4,
        readout_hz=1500,
    )
    optics = Optics(
        light=spread(rng, 0.03, 0.15) * (sensor.lag / 3e-4) ** 0.7 if night else spread(rng, 0.5, 3),
        exponent=rng.uniform(1, 2.3),
        leak=spread(rng, 0.005, 0.1) * ("leak" in traits),
        flicker=spread(rng, 0.08, 0.9) * ("flicker" in traits),
        flicker_hz=rng.choice([100, 120]) + rng.uniform(-0.2, 0.2),
    )
    ramp = spread(rng, *((0.6, 1.5) if "slow" in traits else (0.035, 0.08) if "quick" in traits else (0.08, 0.25)))
    dwell = rng.choice([0, 0.005, 0.02, 0.08, 0.3], p=[0.3, 0.2, 0.2, 0.2, 0.1])
    light = next(iter(traits & {*LIGHTS, "blink"}), None)
    hold, early = (2.4, rng.random() < 0.5) if light or "card" in traits else (1.0, False)
    moves, t = [], hold if early else 0.3
    for _ in range(3):
        if "by-hand" in traits:
            ramp, dwell = spread(rng, 0.1, 0.7), spread(rng, 0.05, 2)
        moves.append(Move(t + ramp + dwell, ramp, dwell))
        t += 2 * ramp + dwell + hold
    if "starts-closed" in traits:
        moves[0] = moves[0]._replace(dwell=moves[0].opening)
    room = Room(shake=spread(rng, 0.3, 2.5) / SIZE.width * ("shake" in traits))
    hold_start = 0 if early else moves[0].opening + ramp
    if light:
        changes = _changes(light, hold_start + rng.uniform(0.25, 0.6), rng)
        room = replace(room, changes=tuple(changes), crossing=rng.uniform(0.1, 0.6) * (light == "shadow"))
    ease = rng.choice([0, rng.random()])
    curves = [iris_curve([move.opening], move.ramp, move.dwell, ease=ease) for move in moves]

    def iris(t: float) -> float:
        return min(curve(t) for curve in curves)

    stage = random_stage(photos, SIZE, rng, rng.random() < 0.2)
    if "card" in traits:
        stage = scene.Stage(SIZE, stage.render(0).copy(), [_card(hold_start + 0.3, rng)])
    if "plain" in traits:
        stage = scene.Stage(SIZE, stage.render(0) ** rng.uniform(0, 0.3) * np.float32(0.7))
    seen, seconds = SceneInRoom(_Slowed(stage), room, iris), moves[-1].opening + ramp + 0.5
    return RandomShot(seen, iris, [move.opening for move in moves], ramp, seconds, sensor, optics), moves


def counted_room(kind: str, seed: int) -> CountedRoom:
    """Filming takes a second, so the counts are kept in the folder that AE2VID_ROOMS names, if it names one."""
    path = Path(folder) / f"{kind}-{seed}.npz" if (folder := os.environ.get("AE2VID_ROOMS")) else None
    if path and path.exists():
        with np.load(path) as kept:
            return CountedRoom([Move(*row) for row in kept["moves"].tolist()], int(kept["start_us"]), kept["counts"])
    rng, counter = np.random.default_rng([seed, KINDS.index(kind)]), TickCounter(SIZE)
    shot, moves = random_shot(kind, load_photos(Path(scene.__file__).parent / "pictures"), rng)
    blocks = [block for packet in shot.film(SIZE, rng) for block in counter.feed(packet)]
    room = CountedRoom(moves, blocks[0][0], np.concatenate([counts for _, counts in blocks]).astype(np.uint16))
    if path:
        np.savez_compressed(path, **room._asdict())
    return room
