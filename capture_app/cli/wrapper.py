"""What all commands share: the log, `--verbose`, and the rig's options."""

import inspect
import logging
import os
import platform
import shlex
import sys
import time
from collections.abc import Callable
from functools import wraps
from types import TracebackType
from typing import Annotated, Any

import typer

from capture_app import __version__
from capture_app.cli.rig_options import RIG_PARAMETERS
from capture_app.common.logs import VERBOSE, start_logging
from capture_app.core.rig_options import RigOptions

Verbose = Annotated[bool, typer.Option("--verbose", help="Show the log as it is written.")]

_log = logging.getLogger(__name__)


def wrapped(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a parameter `rig`, a RigOptions, into options: Typer has no groups of them."""
    own = dict(inspect.signature(command, eval_str=True).parameters)
    rig = RIG_PARAMETERS if own.pop("rig", None) else []

    def log_uncaught(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        _log.critical("An internal error", exc_info=error)
        sys.__excepthook__(kind, error, traceback)

    @wraps(command)
    def logged(verbose: bool = False, **values: Any) -> None:
        show_log(verbose)
        start_logging()
        sys.excepthook = log_uncaught  # Qt hands it the errors of the window's slots too.
        system = f"version {__version__}, Python {platform.python_version()}, {platform.platform()}"
        _log.info("Command: %s (%s)", shlex.join(sys.argv[1:]), system)
        started = time.monotonic()
        try:
            if rig:
                values["rig"] = RigOptions(**{one.name: values.pop(one.name, one.default) for one in rig})
            command(**values)
        finally:
            _log.info("The command ended after %.1f s", time.monotonic() - started)

    option = inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose)
    parameters = [*own.values(), *rig, option]
    logged.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    logged.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return logged


def wrap_commands(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.callback = command.callback and wrapped(command.callback)
    for group in app.registered_groups:
        if group.typer_instance:
            wrap_commands(group.typer_instance)


def show_log(verbose: bool) -> None:
    if verbose:
        os.environ[VERBOSE] = "1"
