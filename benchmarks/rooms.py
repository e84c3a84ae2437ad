"""Scores the live and the full picture in each of the simulator's rooms, and under mains light.

python -m benchmarks.rooms [NAME...]
"""

import sys
from dataclasses import replace

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import Method, load_method
from capture_app.reconstruction.render import frames_of
from drivers.formats.events import Size
from drivers.sim.optics import Optics
from drivers.sim.room import ROOMS, Room, SceneInRoom
from drivers.sim.scene import GAMMA, open_scene
from drivers.sim.sensor import SensorModel
from drivers.sim.shoot import iris_curve, shoot

SIZE, FPS, OPENINGS, RAMP = Size(128, 80), 25, [0.5, 3.5], 0.13
CASES = {name: (room, Optics(leak=room.leak)) for name, room in ROOMS.items()} | {
    f"flicker-{round(100 * depth)}-{hz}": (Room(), Optics(flicker=depth, flicker_hz=hz + 0.05))
    for depth, hz in ((0.1, 100), (0.3, 100), (0.3, 120), (0.6, 100), (1.0, 120))
}


def measure(room: Room, optics: Optics, model: Method, sensor: SensorModel) -> str:
    """PSNR while the iris is open, after one tone curve for the clip."""
    iris = iris_curve(OPENINGS, RAMP)
    packets = shoot(
        SIZE, SceneInRoom(open_scene("demo", SIZE, 3), room, iris), iris, OPENINGS[-1] + 0.5, sensor, optics
    )
    items = list(AperturePipeline(SIZE, FPS, KeyframeMaker(model.denoise)).run(packets))
    scene = SceneInRoom(open_scene("demo", SIZE, 3), replace(room, shake=0), iris)
    scores = [item.opening.scores for item in items if isinstance(item, Keyframe) and item.opening]
    words = f"{len(scores)} openings, {min((one.fired for one in scores), default=0):4.0%} fired"
    for live in (True, False) if len(scores) == len(OPENINGS) else ():
        frames = [frame for frame in frames_of(items, model, live) if isinstance(frame, Frame)]
        frames = [frame for frame in frames if OPENINGS[0] + RAMP + 0.04 < frame.t_us / 1e6 < OPENINGS[1] - RAMP]
        pictures = np.array([frame.picture for frame in frames], float)
        truth = np.array([scene.render(frame.t_us / 1e6).copy() for frame in frames])
        truth, ranks = (truth / truth.max()) ** (1 / GAMMA), np.linspace(0, 1, 65)
        error = np.interp(pictures, np.quantile(pictures, ranks), np.quantile(truth, ranks)) - truth
        words += f", {'live' if live else 'full'} {-10 * np.log10(np.mean(error**2)):.1f} dB"
    return words


if __name__ == "__main__":
    compact = load_method(threads=1)
    for name in sys.argv[1:] or CASES:
        print(f"{name:16}", measure(*CASES[name], compact, SensorModel(readout_hz=2000)), flush=True)
