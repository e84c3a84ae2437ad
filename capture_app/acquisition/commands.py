"""A command is an engine's method with its arguments, as in `send(CaptureEngine.set_cycling, True)`."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from capture_app.acquisition.engine import CaptureEngine

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")
Command = Callable[Concatenate[CaptureEngine, Arguments], Reply]


class Send(Protocol):
    def __call__(
        self, command: Command[Arguments, object], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> object: ...
