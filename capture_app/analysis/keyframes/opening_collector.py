"""Gathers each opening's events, which begin a little before the opening is noticed."""

from collections import deque

from capture_app.analysis.keyframes.event_counts import EventCountImage, FirstEventMap
from capture_app.analysis.segmentation.segmenter import Phase, PhaseChange
from drivers.formats.events import Events, Size


class OpeningCollector:
    def __init__(self, size: Size) -> None:
        self._size = size
        self._recent: deque[Events] = deque()
        self._opening: FirstEventMap | None = None
        self._abandoned: tuple[FirstEventMap, int] | None = None  # An opening that was given up, and when.

    def add(self, events: Events) -> bool:
        """Returns whether they went into an opening."""
        if self._opening:
            self._opening.add(events)
        elif len(events):
            self._recent.append(events)
        return bool(self._opening)

    def forget(self, settled_us: int) -> None:
        while self._recent and self._recent[0].t[-1] < settled_us:
            self._recent.popleft()

    def enter(self, change: PhaseChange, closing: EventCountImage) -> FirstEventMap | None:
        """Returns the opening that the change ends. Events that change sides move to or from the `closing`."""
        opening, abandoned, self._opening, self._abandoned = self._opening, self._abandoned, None, None
        if change.opened and opening:
            return opening
        if opening:
            self._abandoned = (opening, change.t_us) if change.phase is Phase.CLOSING else None
            closing.counts += opening.counts
        if change.phase is Phase.OPENING:
            self._opening = FirstEventMap(self._size, change.since_us)
            if abandoned and change.since_us <= abandoned[1]:  # It was the start after all, and holds the highlights.
                self._opening = abandoned[0]
                closing.counts -= self._opening.counts
            while self._recent:
                _, early = self._recent.popleft().split(change.since_us)
                self._opening.add(early)
                closing.add(early, weight=-1)
        return None
