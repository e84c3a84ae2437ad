"""Counts the random rooms in which each opening and closing is found, and no other, with and without a journal.

python -m benchmarks.segmentation [FIRST_SEED [SEEDS [KIND...]]]
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from capture_app.analysis.segmentation.commands import IrisCommands
from capture_app.analysis.segmentation.look_ahead import LookAhead
from capture_app.analysis.segmentation.segmenter import Cycle, Segmenter
from capture_app.schema.damage import END_OF_TIME_US
from capture_app.schema.journal import JournalEntry
from capture_app.storage.source import Source
from drivers.formats.events import Size
from drivers.sim import scene
from drivers.sim.optics import Optics
from drivers.sim.room import Room, SceneInRoom
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, write_raw
from models.training.scenes import RandomShot, load_photos, random_stage, spread

SIZE = Size(88, 56)
LIGHTS = ("fade", "cloud", "dip", "shadow", "lamp-off", "lamp-on", "lamp-off-on")
RIGS = ("flicker", "night", "leak", "slow", "shake", "trail")
KINDS = ("steady", *LIGHTS, *RIGS, "trail+fade", "mixed")
WAYS = ("without a journal", "with a journal")


class Case(NamedTuple):
    shot: RandomShot
    dwell: float
    room: Room


def _changes(light: str, t: float, rng: np.random.Generator) -> list[tuple[float, float]]:
    """The room's light, which starts to change at `t`."""
    low, lamp, switching = rng.uniform(0.25, 0.7), spread(rng, 0.03, 0.5), rng.choice([0.002, 0.002, 0.02, 0.06])
    low, seconds, stay = {
        "fade": (low, spread(rng, 0.08, 0.5), rng.choice([rng.uniform(0.2, 0.7), 99], p=[0.6, 0.4])),
        "cloud": (low, rng.uniform(0.7, 3), rng.uniform(0, 0.5)),
        "dip": (low, spread(rng, 0.08, 0.4), rng.choice([0, rng.uniform(0, 0.3)])),
        "shadow": (low, spread(rng, 0.08, 0.4), rng.uniform(0, 0.3)),
        "lamp-off-on": (lamp, switching, rng.uniform(0.15, 1.1)),
    }.get(light, (max(lamp, 0.15), switching, 99))
    changes = [(t, 1.0), (t + seconds, low), (t + seconds + stay, low), (t + 2 * seconds + stay, 1.0)]
    inverted = light == "lamp-on" or (light == "fade" and rng.random() < 0.25)
    return [(time, low / level) for time, level in changes] if inverted else changes


def random_case(kind: str, photos: list[np.ndarray], rng: np.random.Generator) -> Case:
    """In half of those whose light changes, it does so before the first opening."""
    traits = {str(rng.choice(LIGHTS)), str(rng.choice(RIGS[:-1]))} if kind == "mixed" else set(kind.split("+"))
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
    ramp = spread(rng, 0.6, 1.5) if "slow" in traits else spread(rng, 0.08, 0.25)
    dwell = rng.choice([0, 0.005, 0.02, 0.08, 0.3], p=[0.3, 0.2, 0.2, 0.2, 0.1])
    light = next(iter(traits & set(LIGHTS)), None)
    hold, early = (2.4, rng.random() < 0.5) if light else (1.0, False)
    first = (hold if early else 0.3) + ramp + dwell
    openings = [first + index * (hold + 2 * ramp + dwell) for index in range(3)]
    room = Room(shake=spread(rng, 0.3, 2.5) / SIZE.width * ("shake" in traits))
    if light:
        changes = _changes(light, (0 if early else first + ramp) + rng.uniform(0.25, 0.6), rng)
        room = replace(room, changes=tuple(changes), crossing=rng.uniform(0.1, 0.6) * (light == "shadow"))
    iris = iris_curve(openings, ramp, dwell, ease=rng.choice([0, rng.random()]))
    stage = SceneInRoom(_Slowed(random_stage(photos, SIZE, rng, rng.random() < 0.2)), room, iris)
    return Case(RandomShot(stage, iris, openings, ramp, openings[-1] + ramp + 0.5, sensor, optics), dwell, room)


class _Slowed(NamedTuple):
    """Things then cross this small picture as they would one of 256 pixels."""

    stage: scene.Scene

    def render(self, t: float) -> np.ndarray:
        return self.stage.render(t * SIZE.width / 256)


def journal(openings: list[float], ramp: float, dwell: float) -> list[JournalEntry]:
    moves = [(kind, t + shift) for t in openings for kind, shift in (("closing", -ramp - dwell), ("opening", 0))]
    return [JournalEntry(kind=kind, host_s=t, t_us=round(t * 1e6), details={"ramp_s": ramp}) for kind, t in moves]


def faults(cycles: list[Cycle], openings: list[float], ramp: float, dwell: float) -> list[str]:
    """Pixels answer late, and the more so on a slow ramp."""
    found, rest = [], list(cycles)
    for index, t in enumerate(openings):
        if not (cycle := next((one for one in rest if -0.03 < one.open_t_us / 1e6 - t < 0.04 + 0.4 * ramp), None)):
            found.append(f"opening {index} is missed")
            continue
        rest.remove(cycle)
        if not -0.05 - 0.3 * ramp < (late := cycle.motion_t_us / 1e6 - t - ramp) < 0.2:
            found.append(f"opening {index} ends at {late:+.2f} s")
        if not -0.05 < (late := (cycle.prior_close_t_us or 0) / 1e6 - t + ramp + dwell) < 0.06 + 0.45 * ramp:
            found.append(f"closing {index} " + (f"starts at {late:+.2f} s" if cycle.prior_close_t_us else "is missed"))
    return found + [f"an extra opening at {cycle.open_t_us / 1e6:.2f} s" for cycle in rest]


def cycles_in(source: Source, moves: list[JournalEntry]) -> list[Cycle]:
    source.journal = moves
    commands = IrisCommands(lambda: moves, END_OF_TIME_US if moves else -1)
    segmenter = Segmenter(source.size, commands=commands, look_ahead=LookAhead(source))
    for packet in source.packets():
        segmenter.feed(packet)
    segmenter.finish()
    return segmenter.cycles


def film(kind: str, seed: int, path: Path) -> Case:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    case = random_case(kind, load_photos(Path(scene.__file__).parent / "pictures"), rng)
    write_raw(path, SIZE, case.shot.film(SIZE, rng))
    return case


def main(first: str = "0", seeds: str = "3", *kinds: str) -> None:
    rooms = list(product(range(int(first), int(first) + int(seeds)), kinds or KINDS))
    miscounted, mistimed = Counter[str](), Counter[str]()
    with TemporaryDirectory() as folder:
        for seed, kind in rooms:
            shot, dwell, _ = film(kind, seed, path := Path(folder) / "room.raw")
            for way, moves in zip(WAYS, ([], journal(shot.openings, shot.ramp, dwell)), strict=True):
                if found := faults(cycles_in(Source(path), moves), shot.openings, shot.ramp, dwell):
                    print(f"{kind} {seed}, {way}: {'; '.join(found)}", flush=True)
                    (miscounted if any("missed" in one or "extra" in one for one in found) else mistimed)[way] += 1
    for way in WAYS:
        right = len(rooms) - miscounted[way]
        print(f"{way}: each found and no other in {right} of {len(rooms)}, and on time in {right - mistimed[way]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
