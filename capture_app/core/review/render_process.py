"""Rendering in a process of its own, which can be ended at any instant."""

import logging
import sqlite3
from contextlib import closing, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from capture_app.common.child_process import CONTEXT, Connection, start_child
from capture_app.common.priority import lower_process_priority
from capture_app.core.review.frame_cache import CacheWriter, cache_path, discard
from capture_app.core.review.rendering import TakeRenderer
from capture_app.reconstruction.method import Method, load_method
from capture_app.storage.source import Source
from drivers.errors import explain


class _Request(NamedTuple):
    number: int
    takes: tuple[Path, ...]  # The one on screen, then those that are likely to follow.


class _Superseded(Exception):
    pass


class _Server:
    def __init__(self, pipe: Connection, playhead: Any, model: str, max_bytes: int) -> None:
        self._pipe, self._playhead, self._model_name, self._max_bytes = pipe, playhead, model, max_bytes
        self._model: Method | None = None
        self._request = _Request(0, ())

    def run(self) -> None:
        while True:
            self._request = self._pipe.recv()
            while not self._serve():
                pass

    def _serve(self) -> bool:
        """Returns False if another request came meanwhile."""
        request, spare = self._request, []
        for take in request.takes:
            try:
                spare.append(path := cache_path(take, self._model_name))
                try:
                    self._render(take, path, spare)
                except sqlite3.DatabaseError:
                    discard(path)
                    self._render(take, path, spare)
            except _Superseded:
                return False
            except (EOFError, ConnectionError):
                raise
            except Exception as error:
                logging.getLogger(__name__).exception("Rendering %s failed", take)
                if take == self._request.takes[0]:
                    self._pipe.send((take, explain(error)))
            if self._request is not request:
                return False
        self._pipe.send(request.number)
        return True

    def _render(self, take: Path, path: Path, spare: list[Path]) -> None:
        def playhead() -> int:
            while self._pipe.poll():
                self._request = self._pipe.recv()
                if self._request.takes[0] != take:
                    raise _Superseded
            return self._playhead.value if self._request.takes[0] == take else 0

        self._model = self._model or load_method(self._model_name)
        with closing(CacheWriter(path, self._max_bytes, spare)) as cache:
            TakeRenderer(Source(take), cache, self._model, playhead).run()


def _serve(pipe: Connection, playhead: Any, model: str, max_bytes: int) -> None:
    lower_process_priority()
    with suppress(EOFError, ConnectionError):  # The window has gone.
        _Server(pipe, playhead, model, max_bytes).run()


class RenderProcess:
    """It starts with the first request. No method waits, except `close`."""

    def __init__(self, model: str, max_bytes: int) -> None:
        self.failures: dict[Path, str] = {}
        self._model, self._max_bytes = model, max_bytes
        self._playhead = CONTEXT.RawValue("q", 0)
        self._process: BaseProcess | None = None
        self._ending: list[BaseProcess] = []
        self._request, self._done = _Request(0, ()), 0

    @property
    def busy(self) -> bool:
        return self._process is not None and self._done != self._request.number

    @property
    def takes(self) -> tuple[Path, ...]:
        return self._request.takes

    def set_playhead(self, t_us: int) -> None:
        self._playhead.value = t_us

    def request(self, takes: tuple[Path, ...]) -> None:
        if self._process is None:
            arguments = self._playhead, self._model, self._max_bytes
            self._pipe, self._process = start_child("render", _serve, *arguments, daemon=True)
        self.failures.pop(takes[0], None)
        self._request = _Request(self._request.number + 1, takes)
        with suppress(ConnectionError):  # `poll` tells of it.
            self._pipe.send(self._request)

    def poll(self) -> None:
        try:
            while self._process and self._pipe.poll():
                if isinstance(reply := self._pipe.recv(), int):
                    self._done = reply
                else:
                    self.failures.update([reply])
        except (EOFError, ConnectionError):
            if self.busy:
                self.failures[self.takes[0]] = "The rendering process ended, perhaps for lack of memory."
            self.stop()

    def stop(self) -> None:
        """Gives back its CPU, memory and disk traffic at once. The frames so far stay in the cache."""
        if self._process:
            self._process.kill()
            self._pipe.close()
            self._ending = [*(process for process in self._ending if process.is_alive()), self._process]
            self._process, self._request = None, self._request._replace(takes=())

    def close(self) -> None:
        self.stop()
        for process in self._ending:
            process.join()
