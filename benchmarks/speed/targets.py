"""The rows of the table of targets."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.speed import files
from benchmarks.speed.clips import FPS, SIZE, Row, cycle, timed, write_cycles
from benchmarks.speed.files import run_command
from benchmarks.speed.window import in_own_process
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.offline import reconstruct
from capture_app.schema.schedule import Schedule
from capture_app.storage.source import Source
from drivers.formats.events import Size
from drivers.sim.motor import TRAVEL
from drivers.sim.rig import SimulatedRig, Simulation
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw

SCENES = "sparse", "objects", "panning"  # The camera is still in the first two.

_REAL = "openings/evtemmap_hdr.raw", "prophesee/faery_imx636_evt3.raw", "prophesee/expelliarmus_gen41_evt3.raw"


def _listed(figures: Iterable[float], form: str) -> str:
    return ", ".join(format(figure, form) for figure in figures)


def window_rows(_: Path) -> Iterator[Row]:
    for scene in SCENES:
        cycle(scene)
    runs = [in_own_process(scene) for scene in SCENES]

    def each(name: str, form: str = ".0f") -> str:
        return _listed((run[name] for run in runs), form)

    yield (
        "The window while recording",
        "30 frames/s on any scene and 60 with a still camera; no gap over 50 ms while the iris is open",
        f"{each('frames_per_second', '.1f')} frames/s; longest gap {each('gap_ms')} ms, and {each('long_gaps', '.1%')} "
        f"are over 50 ms; {each('gigabytes', '.2f')} GB; {each('cores', '.2f')} cores",
    )
    yield "Event to screen, 95th percentile", "50 ms", f"{each('delay_ms')} ms"
    yield "Opening's end to keyframe, worst", "200 ms", f"{each('keyframe_ms')} ms, of {each('keyframes')} keyframes"


def _compile(scratch: Path) -> None:
    """Only a command's first run on a computer compiles its loops."""
    size = Size(96, 64)
    path = write_raw(scratch / "small.raw", size, shoot(size, open_scene("demo", size), iris_curve([0.3, 0.9]), 1.2))
    for mode in ("full", "fit"):
        run_command("reconstruct", path, "--mode", mode, "--out", scratch / f"small_{mode}.mp4")


def file_rows(scratch: Path) -> Iterator[Row]:
    _compile(scratch)
    model, peer, path = load_method(offline=True), files.pie_net_seconds(), scratch / "clip.raw"
    live, full, phases = [], [], []
    for scene in SCENES:
        frames = FPS * write_cycles(scene, 1, path)
        live.append(timed(lambda: reconstruct(Source(path), scratch / "live.mp4", model, FPS, True), 2) / frames)
        phases.append(files.against_evt3(path))
        seconds = write_cycles(scene, 2, path)
        options = "--mode", "full", "--model", "compact", "--fps", FPS, "--out", scratch / f"{scene}.mp4"
        full.append(run_command("reconstruct", path, *options)[0] / seconds)
    ratios = f"{_listed((peer / one for one in live), '.0f')}× its {peer:.2f} s" if peer else "No event-pienet"
    yield (
        "One more live frame into an MP4, against PIE-Net's network",
        "170×",
        f"{ratios}: {_listed((1000 * one for one in live), '.1f')} ms",
    )
    yield "reconstruct --mode full --model compact, at 30 frames/s", "1× the clip", f"{_listed(full, '.2f')}×"
    data = os.environ.get("AE2VID_TEST_DATA")
    real = f"{_listed((files.against_evt3(Path(data, name)) for name in _REAL), '.1f')}×" if data else "not given"
    yield "Bytes to phases, against evt3's bare decode", "2× on every file", f"{_listed(phases, '.1f')}×; real: {real}"
    write_cycles("objects", 2, path)
    amed, h5 = (run_command("export", path, "--format", one, "--out", scratch / one)[0] for one in ("amed", "h5"))
    yield "export of two cycles", "1.5 s", f"amed {amed:.1f} s, h5 {h5:.1f} s"
    write_cycles("objects", 1, path)
    seconds, gigabytes = run_command("reconstruct", path, "--mode", "fit", "--out", scratch / "fit.mp4")
    yield "--mode fit, one cycle", "28 s", f"{seconds:.0f} s in {gigabytes:.2f} GB"


def _simulate(simulation: Simulation) -> str:
    """One cycle of the default schedule, on the clock that slows down for the simulation."""
    rig, schedule = SimulatedRig(simulation), Schedule()
    ramp, position = schedule.ramp(rig.lens.info), TRAVEL.position(schedule.aperture)
    rig.lens.set_speed(schedule.pulses_per_second(rig.lens.info))

    def film(position: int, seconds: float) -> None:
        rig.lens.move(position)
        end = rig.clock.now() + seconds
        while rig.clock.now() < end or rig.lens.moving():
            rig.camera.read(0.1)

    film(position, 1.5)
    simulated, wall, work = rig.clock.now(), time.perf_counter(), time.thread_time()
    film(TRAVEL.closed, ramp)
    film(position, schedule.period - ramp)
    simulated, wall, work = rig.clock.now() - simulated, time.perf_counter() - wall, time.thread_time() - work
    return f"{simulated / wall:.2f}× on {work / wall:.2f} cores at {simulation.width}×{simulation.height}"


def rig_rows(_: Path) -> Iterator[Row]:
    sizes = Simulation(), Simulation(width=SIZE.width, height=SIZE.height)
    yield "The simulated rig", "Real time, on the demo scene", "; ".join(map(_simulate, sizes))
