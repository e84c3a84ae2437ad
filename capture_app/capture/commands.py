"""A command is one of the Engine's methods with its arguments, as in `send(Engine.set_cycling, True)`."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from capture_app.capture.engine import Engine

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")
Command = Callable[Concatenate[Engine, Arguments], Reply]


class Send(Protocol):
    def __call__(
        self, command: Command[Arguments, object], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> object: ...
