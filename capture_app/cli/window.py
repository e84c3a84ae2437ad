"""`gui`: opens the window."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from capture_app.cli import options
from capture_app.core.display import check_display, missing_library
from capture_app.core.rig_options import RigOptions


def gui(
    rig: RigOptions,
    source: Annotated[Path | None, Argument(help=f"{options.SOURCE_HELP} Without it, the rig.")] = None,
    model: options.ModelOption = "compact",
    calibration: options.CalibrationOption = None,
    keyframe_every: options.KeyframeEvery = None,
    time_unit: options.TimeUnitOption = None,
    topic: options.Topic = None,
    gamma: options.Gamma = None,
) -> None:
    """Open the window, on the rig or replaying a recording."""
    check_display()
    from capture_app.reconstruction.method import load_method
    from capture_app.storage.settings import load_settings
    from capture_app.storage.source import Source
    from drivers.datasets.containers import ReadOptions

    try:
        from capture_app.gui.launch import run_window
    except ImportError as error:
        raise missing_library(str(error)) from None

    load_method(model)
    settings, notice = load_settings()
    run_window(
        settings,
        rig.choice(settings.remembered_rig if rig.profile else None),
        model,
        Source(source, calibration, keyframe_every, ReadOptions(time_unit, topic, gamma)) if source else None,
        notice,
    )
