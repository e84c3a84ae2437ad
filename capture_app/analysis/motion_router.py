"""Passes on a stream's motion events: none from the blind time, all of a false alarm, and without mains flicker."""

from capture_app.analysis.flicker_filter import FlickerFilter
from capture_app.analysis.keyframes.event_counts import EventCountImage
from capture_app.analysis.segmentation.flicker import Flicker
from drivers.formats.events import Events, Size


class MotionRouter:
    def __init__(self, size: Size, flicker_filter: FlickerFilter | None = None) -> None:
        self.flicker_filter, self._size = flicker_filter, size
        self.closing: EventCountImage | None = None  # From the first sign of the blind time.

    def route(self, events: Events, until_us: int) -> list[Events]:
        """No later call has events before `until_us`."""
        if self.closing:
            self.closing.add(events)
            return []
        return self.flicker_filter.feed(events, until_us) if self.flicker_filter else [events] * bool(len(events))

    def set_flicker(self, flicker: Flicker | None) -> None:
        self.flicker_filter = FlickerFilter(self._size, flicker) if flicker and flicker.strong else None

    def close(self) -> EventCountImage:
        self.closing = self.closing or EventCountImage(self._size)
        return self.closing

    def resume(self, t_us: int) -> list[Events]:
        """After a false alarm: it was motion all along."""
        closing, self.closing = self.close(), None
        if self.flicker_filter:
            self.flicker_filter.resume(closing.counts)
            return []
        return [events] if len(events := closing.as_events(t_us - 1)) else []
