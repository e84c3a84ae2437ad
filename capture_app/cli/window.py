"""`gui`: opens the window."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from capture_app.cli import options
from capture_app.cli.display import check_display, missing_library


def gui(
    source: Annotated[Path | None, Argument(help=f"{options.SOURCE_HELP} Without it, the rig.")] = None,
    camera: options.CameraOption = None,
    lens: options.LensOption = None,
    model: options.ModelOption = "compact",
    calibration: options.CalibrationOption = None,
    scene: options.Scene = None,
    size: options.SimSize = None,
    light: options.Light = None,
) -> None:
    """Open the window, on the rig or replaying a recording."""
    check_display()
    from capture_app.capture.rig import RigChoice
    from capture_app.reconstruction.bundle import find_bundle
    from capture_app.settings import load_settings
    from capture_app.sources import Source

    try:
        from capture_app.gui.launch import run_window
    except ImportError as error:
        raise missing_library(str(error)) from None

    find_bundle(model)
    settings, notice = load_settings()
    choice = RigChoice(camera, lens, options.simulation(settings.simulation, scene, size, light))
    run_window(settings, choice, model, Source(source, calibration) if source else None, notice)
