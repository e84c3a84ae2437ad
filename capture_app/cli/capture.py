"""The commands that record without a display."""

import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from capture_app.cli import options, products
from capture_app.cli.console import EXIT_RESHOOT, progress_bar, say
from capture_app.cli.rig_options import Scene, SimSize
from capture_app.common.terminal import signals_handled
from capture_app.core.rig_options import RigOptions
from drivers.errors import UserError, explain

if TYPE_CHECKING:
    from capture_app.schema.labels import Labels
    from capture_app.schema.schedule import Schedule
    from capture_app.schema.settings import AdaptiveLimits, RigConfig

Range = Annotated[tuple[float, float] | None, Option(metavar="LOW HIGH", help="A limit for --adaptive.")]


def record(
    rig: RigOptions,
    out: Annotated[Path, Option(metavar="DIR", help="The take gets a new folder in here.")],
    cycles: Annotated[int, Option(min=1, help="N cycles hold N + 1 openings.")],
    aperture: options.Aperture = 0.25,
    speed: options.Speed = 1.0,
    period: Annotated[float, Option(help="Seconds from one opening to the next (tau).")] = 5.26,
    dwell: Annotated[float, Option(help="Seconds to stay dark before each opening.")] = 0.0,
    name: Annotated[str, Option(help="The scene's. Its takes are numbered.")] = "",
    tags: Annotated[str, Option(help="With commas between them.")] = "",
    notes: Annotated[str, Option(help="Stored in the take.")] = "",
    until_good: Annotated[bool, Option("--until-good", help="Go on until --cycles good ones are in.")] = False,
    delay: Annotated[float, Option(min=0, max=3600, help="Seconds to wait once the rig is ready.")] = 0.0,
    adaptive: Annotated[bool, Option("--adaptive", help="Follow the light and the motion.")] = False,
    aperture_limits: Range = None,
    speed_limits: Range = None,
    period_limits: Range = None,
) -> None:
    """Record one take, and print its folder. Exits with 3 if the verdict is Reshoot."""
    from capture_app.schema.labels import Labels, split_tags
    from capture_app.schema.schedule import Schedule
    from capture_app.schema.settings import AdaptiveLimits

    ranges = {"aperture": aperture_limits, "speed": speed_limits, "period": period_limits}
    given = {key: ends for key, ends in ranges.items() if ends}
    if given and not adaptive:
        raise UserError("Limits are for adaptive mode. Add --adaptive.")
    labels, limits = (
        Labels(scene=name, tags=split_tags(tags), notes=notes),
        AdaptiveLimits(**given) if adaptive else None,
    )
    schedule = Schedule(aperture, speed, period, dwell)
    choice = rig.over_profile(say)
    typer.echo(
        record_take(
            choice, schedule, out, cycles, labels, limits, must_be_good=True, until_good=until_good, delay=delay
        )
    )


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Without it, the recordings folder.")] = None,
    scene: Scene = None,
    size: SimSize = None,
) -> None:
    """Record a short simulated take and write its video."""
    from capture_app.common.paths import recordings_folder
    from capture_app.schema.schedule import Schedule

    say("Recording two cycles on the simulated rig.")
    choice = RigOptions("sim", scene=scene, size=size).choice()
    folder = record_take(choice, Schedule(period=2.5), out or recordings_folder(), cycles=2)
    products.reconstruct(folder, folder / "video.mp4")


def record_take(
    choice: "RigConfig",
    schedule: "Schedule",
    parent: Path,
    cycles: int,
    labels: "Labels | None" = None,
    limits: "AdaptiveLimits | None" = None,
    board: bool = False,
    must_be_good: bool = False,
    until_good: bool = False,
    delay: float = 0.0,
) -> Path:
    """Ctrl-C ends the take with one more opening; a second one ends it at once. Exits if the recording failed.

    A take of the `board` is for making a drift calibration, so it gets none.
    """
    from capture_app.acquisition.recorder import RecordedTake
    from capture_app.acquisition.ring_buffer import RingBuffer
    from capture_app.acquisition.startup import running_engine
    from capture_app.core.controller_runner import ControllerRunner, sender
    from capture_app.core.take_monitor import TakeMonitor
    from capture_app.core.warm_up import warm_up
    from capture_app.quality.judging import VerdictProcess
    from capture_app.quality.recovery import recover_entries
    from capture_app.schema.take import Ending
    from capture_app.storage.library import read_entries
    from capture_app.tuning.adaptive import AdaptiveController

    for name, recovered in recover_entries(read_entries(parent)).items():
        say(f"Recovered {name}. {recovered.verdict}")
    warm_up(say)
    recorded: list[RecordedTake] = []
    with ExitStack() as outer, ExitStack() as stack:
        ring = stack.enter_context(closing(RingBuffer())) if limits else None
        engine = stack.enter_context(
            running_engine(choice, schedule, ring, calibrated=not board, adapt=board, on_recorded=recorded.append)
        )
        verdicts = outer.enter_context(closing(VerdictProcess()))
        if delay > 0:
            say(f"Recording starts in {delay:g} s.")
            time.sleep(delay)
        runner = ControllerRunner(engine, ring, AdaptiveController(sender(engine), limits)) if ring and limits else None
        with (
            signals_handled(lambda *_: engine.stop(), "SIGINT", "SIGTERM", "SIGHUP"),
            progress_bar("Recording") as progress,  # It can be slow to load, and the first cue is due at once.
        ):
            folder = engine.record(parent, cycles, labels, until_good)
            monitor = TakeMonitor(folder, sender(engine), cycles if until_good else None)
            verdicts.follow(folder, monitor.update)
            started, cue, told = time.monotonic(), None, {""}
            while (status := engine.status()).takes[-1].recording:
                if status.cue != cue:
                    say(cue := status.cue or "")
                verdicts.poll()
                if until_good:
                    news = [*(str(cycle) for cycle in monitor.cycles if not cycle.good), monitor.problem]
                    for line in (line for line in news if line not in told):
                        say(line)
                    told.update(news)
                elapsed = (time.monotonic() - started) / (cycles * schedule.period + 1)
                progress(monitor.good / cycles if until_good else elapsed)
                try:
                    runner.turn() if runner else time.sleep(0.05)
                except Exception as error:  # The take outranks its tuning.
                    say(f"Adaptive mode has stopped. {explain(error)}")
                    runner = None
        stack.close()
        verdict, failed = verdicts.judge(recorded[0]), recorded[0].take.ending is Ending.FAILED
    say(f"Verdict: {verdict}")
    for cycle in verdict.bad_cycles:
        say(f"  {cycle}")
    if failed or (must_be_good and not verdict.good):
        typer.echo(folder)
        raise typer.Exit(1 if failed else EXIT_RESHOOT)
    return folder
