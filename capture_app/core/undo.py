"""The operator's actions, in the order in which they can be undone."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from drivers.errors import UserError, explain

_MAX_ACTIONS = 200


class Action(NamedTuple):
    name: str  # A phrase that can follow "Undo".
    undo: Callable[[], object]
    redo: Callable[[], object]


class UndoHistory:
    """An action that raises a UserError stays where it is, so that a second try cannot hit the one before it."""

    def __init__(self) -> None:
        self.done: deque[Action] = deque(maxlen=_MAX_ACTIONS)
        self.undone: list[Action] = []

    def add(self, name: str, undo: Callable[[], object], redo: Callable[[], object]) -> None:
        """Notes an action that has been carried out."""
        self.done.append(Action(name, undo, redo))
        self.undone.clear()

    def clear(self) -> None:
        self.done.clear()
        self.undone.clear()

    def undo(self) -> str:
        """Returns what happened, in words."""
        if not self.done:
            return "Nothing to undo."
        try:
            self.done[-1].undo()
        except UserError as error:
            return f"Cannot undo {self.done[-1].name}. {explain(error)}"
        self.undone.append(self.done.pop())
        return f"Undone: {self.undone[-1].name}."

    def redo(self) -> str:
        if not self.undone:
            return "Nothing to redo."
        try:
            self.undone[-1].redo()
        except UserError as error:
            return f"Cannot redo {self.undone[-1].name}. {explain(error)}"
        self.done.append(self.undone.pop())
        return f"Redone: {self.done[-1].name}."
