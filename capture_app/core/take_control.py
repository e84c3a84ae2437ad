"""Starts and stops takes for an operator who is looking at the scene: the start delay, markers and live verdicts."""

import time
from collections.abc import Callable

from capture_app.acquisition.engine import CaptureEngine
from capture_app.core.label_editor import LabelEditor
from capture_app.core.rig_link import RigLink
from capture_app.core.take_monitor import TakeMonitor
from capture_app.schema.settings import Settings


class TakeControl:
    def __init__(
        self,
        settings: Settings,
        editor: LabelEditor,
        clock: Callable[[], float] = time.monotonic,
        preview_busy: Callable[[], bool] = lambda: False,
    ) -> None:
        self.monitor: TakeMonitor | None = None  # Of the latest take.
        self._settings, self._editor, self._clock, self._preview_busy = settings, editor, clock, preview_busy
        self._delayed: tuple[RigLink, float] | None = None
        self._stopped: list[TakeMonitor] = []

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
        take, monitor = link.take if link else None, self.monitor
        if monitor and not monitor.stopping and not (take and take.folder == monitor.folder):
            monitor.stop()
            self._stopped = [*(one for one in self._stopped if one.thread.is_alive()), monitor]
        if link and take and (not monitor or monitor.stopping):
            self.monitor = TakeMonitor(take.folder, link.send, take.good_cycles_wanted, self._preview_busy)

    def close(self) -> None:
        for monitor in filter(None, (*self._stopped, self.monitor)):
            monitor.close()

    def _send(self, link: RigLink) -> None:
        settings = self._settings
        cycles = settings.cycles or None
        link.send(CaptureEngine.record_or_stop, link.folder, cycles, settings.labels, settings.until_good)
