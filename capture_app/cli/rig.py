"""`rig`: shows and changes the rig profile."""

import json

import typer

from capture_app.cli import options
from capture_app.cli.console import say
from capture_app.core.rig_options import RigOptions
from drivers.errors import UserError

app = typer.Typer(
    help="Show or change the rig profile, which the window, the commands and the API start from.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def show(as_json: options.Json = False) -> None:
    """Print the stored devices, and each camera's settings."""
    from capture_app.core.rig_profile import describe_profile
    from capture_app.schema.settings import Settings
    from capture_app.storage.settings import load_profile

    profile = load_profile()
    if as_json:
        stored = Settings(rig=profile).model_dump(mode="json", exclude={"rig": {"settings", "simulation"}})["rig"]
        typer.echo(json.dumps(stored, indent=2))
    else:
        typer.echo("\n".join(describe_profile(profile)) or "Nothing is stored: the defaults are in use.")


@app.command("set")
def store(rig: RigOptions) -> None:
    """Store the options that are given; with --no-profile, only those. Camera settings need the camera."""
    from capture_app.core.rig_profile import changed_profile
    from capture_app.schema.settings import RigConfig
    from capture_app.storage.settings import load_profile, save_profile

    if rig == RigOptions():
        raise UserError("Give the options to store, such as --lens manual.")
    profile = load_profile() if rig.profile else RigConfig()
    if notice := save_profile(changed_profile(profile, rig.choice(profile), rig.changes_camera_settings)):
        say(notice)
    show()


@app.command()
def reset() -> None:
    """Forget the devices and every camera's settings. Calibrations are kept."""
    from capture_app.schema.settings import RigConfig
    from capture_app.storage.settings import save_profile

    if notice := save_profile(RigConfig()):
        say(notice)
    show()
