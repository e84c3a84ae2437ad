"""Starts and stops takes for an operator who is looking at the scene: the start delay and markers."""

import time
from collections.abc import Callable

from capture_app.acquisition.engine import CaptureEngine
from capture_app.core.label_editor import LabelEditor
from capture_app.core.rig_link import RigLink
from capture_app.schema.settings import Settings


class TakeControl:
    def __init__(self, settings: Settings, editor: LabelEditor, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._editor, self._clock = settings, editor, clock
        self._delayed: tuple[RigLink, float] | None = None

    @property
    def countdown(self) -> float | None:
        """Seconds until a delayed take starts."""
        return max(self._delayed[1] - self._clock(), 0) if self._delayed else None

    def record_or_stop(self, link: RigLink) -> None:
        """During the delay, it calls the take off."""
        if self._delayed:
            self._delayed = None
        elif self._settings.start_delay and not link.take:
            self._delayed = link, self._clock() + self._settings.start_delay
        else:
            self._send(link)

    def mark(self, link: RigLink) -> None:
        if (take := link.take) and (t_us := link.take_time_us) is not None:
            self._editor.add_marker(take.folder, t_us)

    def poll(self, link: RigLink | None, can_record: bool) -> None:
        if self._delayed and (link is not self._delayed[0] or not can_record):
            self._delayed = None
        if link and self.countdown == 0:
            self._delayed = None
            self._send(link)

    def _send(self, link: RigLink) -> None:
        settings = self._settings
        cycles = settings.cycles or None
        link.send(CaptureEngine.record_or_stop, link.folder, cycles, settings.labels, settings.until_good)
