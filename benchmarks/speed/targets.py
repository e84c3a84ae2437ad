"""The rows of the table of targets."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.speed import files
from benchmarks.speed.clips import SIZE, Row, cycle, write_cycles
from benchmarks.speed.files import run_command
from benchmarks.speed.window import WINDOWS, in_own_process
from capture_app.common.paths import cache_folder_for
from capture_app.schema.schedule import Schedule
from drivers.formats.events import Size
from drivers.sim.motor import TRAVEL
from drivers.sim.rig import SimulatedRig, Simulation
from drivers.sim.scene import open_scene
from drivers.sim.shoot import iris_curve, shoot, write_raw

SCENES = "sparse", "objects", "panning"  # The camera is still in the first two.

_REAL = "openings/evtemmap_hdr.raw", "prophesee/faery_imx636_evt3.raw", "prophesee/expelliarmus_gen41_evt3.raw"


def _listed(figures: Iterable[object], form: str) -> str:
    return ", ".join(format(figure, form) for figure in figures)


def window_rows(_: Path) -> Iterator[Row]:
    for scene in SCENES:
        cycle(scene)
    runs = {size: [in_own_process(scene, size) for scene in SCENES] for size in WINDOWS}

    def each(name: str, form: str = ".0f", first: int = 0) -> str:
        return "; ".join(_listed((run[name] for run in own[first:]), form) for own in runs.values())

    yield "The window: its size; its pane's width", "", f"{'; '.join(map(str, WINDOWS))}. {each('pane')}"
    yield "The size that it computed", "", each("computed", "")
    yield "Frames/s while recording", "60", each("frames_per_second", ".1f")
    yield "Longest gap in a hold, ms", "50", each("gap_ms")
    yield "Event to screen, 95th percentile, ms", "30", each("delay_ms")
    yield "Opening's end to its keyframe on the screen, worst, ms", "150", each("keyframe_ms")
    yield "A take's end to its verdict, s", "2", each("verdict_seconds", ".1f")
    yield "Memory of all processes, peak, GB", "0.8", each("gigabytes", ".2f")
    yield "Cores in use", "", each("cores", ".2f")
    scores = each("window_db", ".1f", first=2), each("live_db", ".1f", first=2)
    yield "PSNR in the pan: as shown, and of live", "Within 1 dB", ", and ".join(scores)


def _compile(scratch: Path) -> None:
    """Only a command's first run on a computer compiles its loops."""
    size = Size(96, 64)
    path = write_raw(scratch / "small.raw", size, shoot(size, open_scene("demo", size), iris_curve([0.3, 0.9]), 1.2))
    for mode in ("full", "fit"):
        run_command("reconstruct", path, "--mode", mode, "--out", scratch / f"small_{mode}.mp4")


def file_rows(scratch: Path) -> Iterator[Row]:
    """Each command starts with an empty cache, unless its row says that the file is analysed."""
    os.environ["AE2VID_CONFIG"] = str(scratch / "config")
    _compile(scratch)
    peer, path, rows = files.pie_net_seconds(), scratch / "clip.raw", defaultdict(list)

    def command(*arguments: object, analysed: bool = False) -> float:
        if not analysed:
            shutil.rmtree(cache_folder_for("analysis"), ignore_errors=True)
        return run_command(*arguments)[0]

    def reconstruct(mode: str, fps: int, analysed: bool = False) -> float:
        options = "--mode", mode, "--fps", fps, "--out", scratch / "video.mp4", "--overwrite"
        return command("reconstruct", path, *options, analysed=analysed)

    for scene in SCENES:
        seconds = write_cycles(scene, 2, path)
        rows["phases"].append(files.against_evt3(path))
        for mode, fps in ("live", 60), ("full", 30):
            rows[mode].append(reconstruct(mode, fps) / seconds)
    ratios = f"; {_listed((60 * peer / one for one in rows['live']), '.0f')}× PIE-Net's rate" if peer else ""
    yield "reconstruct --mode live --fps 60", "1× the clip", f"{_listed(rows['live'], '.2f')}×{ratios}"
    yield "reconstruct --mode full, at 30 frames/s", "1× the clip", f"{_listed(rows['full'], '.2f')}×"
    data = os.environ.get("AE2VID_TEST_DATA")
    real = f"{_listed((files.against_evt3(Path(data, name)) for name in _REAL), '.1f')}×" if data else "not given"
    phases = f"{_listed(rows['phases'], '.1f')}×; small real files: {real}"
    yield "Bytes to phases, against evt3's bare decode", "2× from 10 M events", phases
    write_cycles("objects", 2, path)
    first, second = command("info", path), command("info", path, analysed=True)
    yield "info, and a second time", "Under a third", f"{first:.1f} s, {second:.1f} s"
    amed, h5 = (
        command("export", path, "--format", one, "--out", scratch / one, analysed=True) for one in ("amed", "h5")
    )
    yield "export of two analysed cycles", "1.5 s", f"amed {amed:.1f} s, h5 {h5:.1f} s"
    seconds = write_cycles("objects", 1, path)
    command("info", path)
    slow = ((reconstruct(mode, 330, True) - reconstruct(mode, 30, True)) / 300 / seconds for mode in ("live", "full"))
    yield (
        "One more frame of slow motion, encoded: live, full",
        "5 ms, 8 ms",
        f"{_listed((1000 * s for s in slow), '.1f')} ms",
    )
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
