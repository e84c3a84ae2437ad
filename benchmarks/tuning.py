"""Scores the setting that `tune` recommends against the best in its sweep, by the true pictures.

python -m benchmarks.tuning
"""

from contextlib import closing
from pathlib import Path

import numpy as np
import skimage

from capture_app.acquisition.engine import CaptureEngine
from capture_app.acquisition.rig import RigDevices
from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.core.controller_runner import ControllerRunner, sender
from capture_app.reconstruction.frame import keyframe_picture
from capture_app.reconstruction.method import Method, load_method
from capture_app.schema.schedule import Schedule
from capture_app.tuning.ranking import Trial
from capture_app.tuning.sweep import Sweep
from drivers.clock import VirtualClock
from drivers.formats.events import Size
from drivers.sim.optics import Optics
from drivers.sim.rig import SimulatedRig, Simulation
from drivers.sim.scene import GAMMA, Stage, open_scene
from drivers.sim.shoot import iris_curve, shoot

SIZE = Size(192, 108)
KINDS = {"dim": (0.06, 1.0), "bright": (6.0, 1.0), "fast": (1.0, 7.0)}  # The light, and the pace.
PHOTOS = ("gravel.png", "moon.png", "text.png", "hubble_deep_field.jpg")  # The ranking was not fitted to these.
OPENINGS = 6


def swept(simulation: Simulation, model: Method) -> Sweep:
    rig = SimulatedRig(simulation, clock := VirtualClock())
    with (
        closing(RingBuffer()) as ring,
        closing(CaptureEngine(RigDevices(rig.camera, rig.lens, clock), Schedule(), ring=ring)) as engine,
    ):
        runner = ControllerRunner(engine, ring, sweep := Sweep(sender(engine)), model.denoise)
        while not sweep.done:
            due = clock.now() + 0.03
            while clock.now() < due:
                engine.step()
            runner.turn()
    return sweep


def true_psnr(trial: Trial, simulation: Simulation, model: Method) -> float:
    """Of keyframes at the same few instants for every setting, so that none is lucky in what moves."""
    scene, optics = open_scene(simulation.scene, SIZE, simulation.pace), Optics(light=simulation.light)
    aperture, ranks, errors = trial.setting.aperture, np.linspace(0, 1, 65), []
    for seed in range(OPENINGS):

        class Diffracted(Stage):
            start = 1.7 * seed - 2 * trial.ramp + 5

            def render(self, t: float) -> np.ndarray:
                return optics.blur(scene.render(self.start + t), aperture)

        view, iris = Diffracted(SIZE, np.zeros(1)), iris_curve([0.1 + trial.ramp], trial.ramp, aperture=aperture)
        packets = shoot(SIZE, view, iris, 2 * trial.ramp + 0.5, None, optics, seed)
        for item in AperturePipeline(SIZE, 1, KeyframeMaker(model.denoise)).run(packets):
            if isinstance(item, Keyframe):
                picture, truth = keyframe_picture(item), scene.render(view.start + item.t_us / 1e6) ** (1 / GAMMA)
                errors.append(
                    np.mean((np.interp(picture, *(np.quantile(x, ranks) for x in (picture, truth))) - truth) ** 2)
                )
    return float(-10 * np.log10(np.mean(errors))) if errors else 0.0


def main() -> None:
    model = load_method()
    for kind, (light, pace) in KINDS.items():
        for photo in PHOTOS:
            simulation = Simulation(str(Path(skimage.__file__).with_name("data") / photo), *SIZE, light, pace)
            sweep = swept(simulation, model)
            scores = {trial: true_psnr(trial, simulation, model) for trial in sweep.trials if not trial.missed}
            best = max(scores, key=scores.__getitem__)
            assert sweep.best is not None
            loss = scores[best] - scores[sweep.best]
            print(f"{kind}, {photo}: {sweep.best.setting} is {loss:.2f} dB below {best.setting}")


if __name__ == "__main__":
    main()
