"""Turns the layers' items into snapshots. When a frame is made is for its caller to say."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import PipelineItem
from capture_app.analysis.segmentation.segmenter import Phase, Segmenter
from capture_app.core.preview.event_image import EventPainter
from capture_app.core.preview.last_cycle import LastCycle
from capture_app.core.preview.layer import Layer
from capture_app.core.preview.snapshot import Snapshot
from drivers.formats.events import EventPacket, Size

FPS = 30  # Of the pipeline's requests. A longer wait than for one of these counts as dropped frames.

_OPENINGS_KEPT = 40


class Publisher:
    """Any thread may publish."""

    def __init__(self, on_snapshot: Callable[[Snapshot], None]) -> None:
        self.snapshot, self._on_snapshot, self.lock = Snapshot(), on_snapshot, threading.RLock()

    def publish(self, **changes: object) -> None:
        with self.lock:
            self.snapshot = replace(self.snapshot, **changes)  # type: ignore[arg-type]
            self._on_snapshot(self.snapshot)


class Composer:
    """For one unbroken stream. `arrive`, `advance`, and `show` of a held picture may run beside the other methods."""

    def __init__(self, size: Size, segmenter: Segmenter, out: Publisher, last_cycle: LastCycle) -> None:
        self._segmenter, self._out, self._last_cycle = segmenter, out, last_cycle
        self.painter = EventPainter(size)
        self.layers: Sequence[Layer] = ()  # The first is the whole view.
        self._rates = np.zeros((0, 3))
        self._timeline: dict[str, object] = {}
        self.shown_at = time.monotonic()

    def use(self, layers: Sequence[Layer]) -> None:
        if not self.layers or layers[0] is not self.layers[0]:
            self._last_cycle.interrupt()
        self.layers = layers

    def arrive(self, packet: EventPacket) -> None:
        self.painter.add(packet.events)
        if len(packet.triggers):
            self._out.publish(triggers=self._out.snapshot.triggers + len(packet.triggers))

    def take(self, layer: Layer, item: PipelineItem) -> None:
        """The whole view must get each keyframe first."""
        before = layer.pictures
        layer.feed(item, whole := self.layers[0])
        if layer is whole:
            self._last_cycle.add(item)
        if isinstance(item, Keyframe) and layer is whole:
            self._begin(item)
        elif layer.pictures is not before:
            self._out.publish(**self._pictures())

    def advance(self, t_us: int) -> None:
        for layer in self.layers:
            layer.advance(t_us)

    def note_timeline(self) -> None:
        segmenter, known_us = self._segmenter, self._rates[-1, 0] if len(self._rates) else -1
        fresh = list(takewhile(lambda row: row[0] > known_us, reversed(segmenter.rates)))
        self._rates = np.concatenate([self._rates, np.reshape(fresh[::-1], (-1, 3))])[-len(segmenter.rates) :]
        cycles = tuple(replace(cycle) for cycle in segmenter.cycles[-60:])
        self._timeline = {"flicker": segmenter.flicker.flicker, "rates": self._rates, "cycles": cycles}

    def show(self, t_us: int, phase: Phase, lag_us: int, dropped: int = 0) -> None:
        """Outside motion the picture is held, and only the events and the timeline move on."""
        started, changes = time.monotonic(), {**self._timeline, "events": self.painter.paint(t_us)}
        if phase is Phase.MOTION and self.layers[0].pictures:
            for layer in self.layers:
                layer.draw(t_us)
            changes |= self._pictures()
        self.shown_at = time.monotonic()
        changes["delay_us"] = lag_us + round((self.shown_at - started) * 1e6)
        self._out.publish(t_us=t_us, phase=phase, dropped_frames=self._out.snapshot.dropped_frames + dropped, **changes)

    def _pictures(self) -> dict[str, object]:
        return {"layers": tuple(layer.pictures for layer in self.layers if layer.pictures)}

    def _begin(self, keyframe: Keyframe) -> None:
        with self._out.lock:
            openings = (*self._out.snapshot.openings, keyframe.opening)[-_OPENINGS_KEPT:] if keyframe.opening else ()
            changes = {"keyframe_us": keyframe.t_us, "tone": keyframe.tone, "openings": openings, "stale": False}
            self._out.publish(**changes, **self._pictures())
