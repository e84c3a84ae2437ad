"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import logging
import signal
import sys

import typer

from capture_app.cli import (
    autofocus,
    calibrate,
    capture,
    doctor,
    evaluate,
    info,
    model,
    products,
    publish,
    rig,
    shots,
    tune,
    verify,
    window,
)
from capture_app.cli.console import say
from capture_app.cli.wrapper import Verbose, show_log, wrap_commands, wrapped
from capture_app.common.terminal import handle_signals, set_output_encoding, terminate_on_console_close
from drivers.errors import UserError, explain

_YOUNG_OBJECTS = 50_000  # Between two collections. With Python's 700, they take a fifth of the imports' time.

app = typer.Typer(
    help="Capture, preview and reconstruct video from an event camera behind a cycling iris.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    window.gui,
    capture.record,
    capture.demo,
    tune.tune,
    autofocus.autofocus,
    info.info,
    verify.verify,
    shots.shots,
    products.reconstruct,
    products.export,
    publish.publish,
    evaluate.evaluate,
    doctor.doctor,
):
    app.command()(command)
app.add_typer(rig.app, name="rig")
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(model.app, name="model")
wrap_commands(app)


@app.callback(invoke_without_command=True)
def _open_window_by_default(context: typer.Context, verbose: Verbose = False) -> None:
    show_log(verbose)
    if context.invoked_subcommand is None:
        wrapped(window.gui)()


def main() -> None:
    handle_signals(signal.default_int_handler, "SIGTERM")  # So that it too parks the iris and clears up.
    terminate_on_console_close()
    set_output_encoding()
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # Or the last collections would go through all that was imported.
    try:
        sys.exit(app(prog_name="ae2vid-capture", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
        say(message if message.startswith("Usage:") else f"Error: {message.rstrip('.')}. See --help.")
        sys.exit(2)
    except (UserError, OSError) as error:
        logging.getLogger(__name__).exception("The command failed")
        say(f"Error: {explain(error)}")
        sys.exit(1)
