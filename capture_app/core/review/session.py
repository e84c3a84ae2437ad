"""The take under review: its player, its rendering, and the labels that are set at the playhead."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.core.label_editor import LabelEditor
from capture_app.core.review.frame_cache import CacheReader, cache_path
from capture_app.core.review.outline import FPS
from capture_app.core.review.player import LOOK_EVERY, Player
from capture_app.core.review.render_process import RenderProcess
from capture_app.core.take_library import TakeLibrary
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.labels import Choice, Labels, Marker
from drivers.errors import UserError, explain

_TAKES_AHEAD = 3


class ReviewSession:
    """Nothing is rendered while a take is recorded. What is in the cache still plays."""

    def __init__(self, model: str, max_cache_bytes: int, library: TakeLibrary, editor: LabelEditor) -> None:
        self.take: Path | None = None
        self.takes: Sequence[Path] = ()  # The order in which they are gone through.
        self.watched = False  # Whether the player is on screen.
        self.player: Player | None = None
        self.renderer = RenderProcess(model, max_cache_bytes)
        self._model, self._library, self._editor = model, library, editor
        self._cache: CacheReader | None = None
        self._manner = False, 1.0  # Looping and speed carry over from take to take.
        self._problem, self._recording = "", False
        self._looked = 0.0
        self._asked_at: int | None = None
        self._selected: tuple[Labels, CycleSelection] | None = None

    def open(self, take: Path | None, takes: Sequence[Path] = ()) -> None:
        """The take that is open keeps its playhead, unless its files have changed."""
        before, self.takes = self.player, takes if take in takes else [take] if take else []
        with suppress(OSError, UserError):
            if take and before and self._cache and cache_path(take, self._model) == self._cache.path:
                self.renderer.failures.pop(take, None)
                return
        if self._cache:
            self._cache.close()
        self.take = take
        self.player = self._cache = self._selected = self._asked_at = None
        self._problem = ""
        self._manner = (before.looping, before.speed) if before else self._manner
        self.renderer.set_playhead(0)
        if take:
            self.renderer.failures.pop(take, None)
            self._find_player()

    def move(self, step: int) -> bool:
        """To a neighbour in `takes`, if there is one."""
        if not (self.take and 0 <= (place := self.takes.index(self.take) + step) < len(self.takes)):
            return False
        self.open(self.takes[place], self.takes)
        return True

    @property
    def labels(self) -> Labels:
        return self._library.shown_labels(self.take) if self.take else Labels()

    @property
    def selection(self) -> CycleSelection:
        """What the labels leave of each cycle. Only with a player."""
        assert self.player is not None
        labels, outline = self.labels, self.player.outline
        if not self._selected or self._selected[0] != labels:
            self._selected = labels, CycleSelection(labels, outline.openings, outline.cycles)
        return self._selected[1]

    @property
    def cycle(self) -> CycleVerdict | None:
        return self.player.outline.cycles[self.player.cycle] if self.player and self.player.outline.cycles else None

    @property
    def marker(self) -> Marker | None:
        """The one at the playhead."""
        player = self.player
        return next((one for one in self.labels.markers if player and player.frame_at(one.t_us) == player.frame), None)

    @property
    def message(self) -> str:
        """Why there may be no picture."""
        if not self.take:
            return "There is no take to review. Record one, or choose one in the library."
        if problem := self._problem or self.renderer.failures.get(self.take):
            return problem
        if self._recording:
            return "Rendering waits until the take that is being recorded has its verdict."
        if not self.player:
            return "Reading the take…"
        return f"Rendering cycle {self.player.cycle}…"

    def choose_cycle(self, choice: Choice) -> None:
        if self.take and (cycle := self.cycle):
            self._editor.choose_cycle(self.take, cycle, choice)

    def trim(self, end: Literal["start_us", "end_us"]) -> None:
        """The frame at the playhead becomes the first, or the last, that stays."""
        if self.take and self.player and (cycle := self.cycle):
            t_us = self.player.t_us + (end == "end_us")
            if end == "start_us" and t_us + 1_000_000 // FPS > self.selection.windows[cycle.index][1]:
                self._library.problem = "The iris is closing here, so the cycle cannot start here."
            else:
                self._editor.trim(self.take, cycle, **{end: t_us})

    def clear_trim(self) -> None:
        if self.take and (cycle := self.cycle):
            self._editor.trim(self.take, cycle, start_us=None, end_us=None)

    def toggle_marker(self) -> None:
        if self.take and (marker := self.marker):
            self._editor.replace_marker(self.take, marker, None)
        elif self.take and self.player:
            self._editor.add_marker(self.take, self.player.t_us)

    def go_to_marker(self, onward: bool) -> None:
        if player := self.player:
            frames = [player.frame_at(marker.t_us) for marker in self.labels.markers]
            ahead = [frame for frame in frames if (frame > player.frame if onward else frame < player.frame)]
            player.step((min if onward else max)(ahead, default=player.frame) - player.frame)

    def poll(self, is_recording: bool) -> None:
        """Rendering begins once the player is `watched`, and then goes on in the background."""
        self._recording, renderer = is_recording, self.renderer
        if is_recording:
            renderer.stop()
            self._asked_at = None
        renderer.poll()
        if not (self.take and self.watched):
            return
        if not (self.player or self._problem) and time.monotonic() - self._looked > LOOK_EVERY:
            self._find_player()
        if player := self.player:
            player.poll()
            renderer.set_playhead(player.t_us)
        t_us = player.t_us if player else 0
        stalled = not (renderer.busy or (player and t_us in player.rendered)) and self._asked_at != t_us
        if not (is_recording or self._problem or self.take in renderer.failures) and (
            self._asked_at is None or stalled
        ):
            self._asked_at, place = t_us, self.takes.index(self.take)
            renderer.request(tuple(self.takes[place : place + 1 + _TAKES_AHEAD]))

    def close(self) -> None:
        self.open(None)
        self.renderer.close()

    def _find_player(self) -> None:
        assert self.take is not None
        self._looked = time.monotonic()
        try:
            path = cache_path(self.take, self._model)
        except (OSError, UserError) as error:
            self._problem = explain(error)
            return
        if self._cache and self._cache.path != path:  # It has been given its verdict meanwhile.
            self._cache.close()
            self._cache = self._asked_at = None
        self._cache = self._cache or CacheReader(path)
        if not (outline := self._cache.outline()):
            return
        if not outline.times:
            self._problem = "It holds no iris opening, so there is nothing to reconstruct. Replay shows its events."
            return
        self.player = Player(self._cache, outline, self._looped_span)
        self.player.looping, self.player.speed = self._manner
        self.player.poll()
        self.player.toggle()

    def _looped_span(self, cycle: int) -> tuple[int, int] | None:
        return self.selection.spans[cycle] if self.cycle and any(self.selection.trimmed(cycle)) else None
