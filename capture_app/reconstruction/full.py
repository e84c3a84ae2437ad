"""The picture from both keyframes of a window, one cycle late."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from capture_app.keyframes.maker import Keyframe
from capture_app.pipeline import Instant, Item
from capture_app.reconstruction import planes
from capture_app.reconstruction.gap import fill_gap
from capture_app.reconstruction.live import Frame, Live, Pass, keyframe_picture, to_grey
from capture_app.reconstruction.runtime import Model
from capture_app.reconstruction.spool import Spool
from drivers.events.batch import Events


class _Window:
    """What has come since a keyframe. Slice k holds the motion events just before instant k."""

    def __init__(self, keyframe: Keyframe) -> None:
        self.keyframe = keyframe
        self.instants: list[Instant] = []
        self.slices = Spool()
        self._open_slice: list[Events] = []

    def add(self, item: Events | Instant) -> None:
        if isinstance(item, Events):
            self._open_slice.append(item)
        else:
            self.instants.append(item)
            self.end_slice()

    def end_slice(self) -> None:
        self.slices.append(Events.join(self._open_slice).columns)
        self._open_slice = []

    def events(self, index: int) -> Events:
        return Events(*self.slices[index])


class Full:
    """Close it when done. After the last keyframe there is no backward pass, so those frames are the live ones."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._window: _Window | None = None

    def feed(self, item: Item) -> Iterator[Frame]:
        if not isinstance(item, Keyframe):
            if self._window:
                self._window.add(item)
            return
        window, self._window = self._window, _Window(item)
        if window:
            with closing(window.slices):
                yield from self._render(window, item)

    def finish(self) -> Iterator[Frame]:
        if window := self._window:
            live = Live(self._model)
            yield from live.feed(window.keyframe)
            for index, instant in enumerate(window.instants):
                yield from live.feed(window.events(index))
                yield from live.feed(instant)

    def close(self) -> None:
        if self._window:
            self._window.slices.close()

    def _render(self, window: _Window, last: Keyframe) -> Iterator[Frame]:
        window.end_slice()
        times = [instant.t_us for instant in window.instants]
        seen = sum(t_us <= last.blind_since_us for t_us in times)
        frame = Frame(window.keyframe.t_us, keyframe_picture(window.keyframe))
        for frame in self._mix(window, last, times[:seen]):
            yield frame
        yield from fill_gap(frame, Frame(last.t_us, keyframe_picture(last)), times[seen:])

    def _mix(self, window: _Window, last: Keyframe, times: list[int]) -> Iterator[Frame]:
        first = window.keyframe
        # The later thresholds were fitted to this very window.
        forward = Pass(self._model, first.levels, first.tone, last.thresholds)
        backward = Pass(self._model, last.levels_before, last.tone, last.thresholds, backward=True)
        inputs = np.empty((len(planes.MIX), *forward.estimate.keyframe.shape), np.float32)
        inputs[2:4] = forward.estimate.keyframe, backward.estimate.keyframe
        with closing(Spool()) as backward_results:
            for index in reversed(range(len(times))):
                backward.estimate.tally.add(window.events(index + 1))
                results = backward.step(), backward.estimate.activity
                backward_results.append([to_grey(plane, plane.shape) for plane in results])
            for index, t_us in enumerate(times):
                forward.estimate.tally.add(window.events(index))
                inputs[0], inputs[4] = forward.step(), forward.estimate.activity
                for plane, stored in zip((1, 5), backward_results[-1 - index], strict=True):
                    np.multiply(stored, np.float32(1 / 255), out=inputs[plane])
                inputs[6] = (t_us - first.t_us) / max(last.blind_since_us - first.t_us, 1)
                yield Frame(t_us, to_grey(self._model.mix(inputs), first.levels.shape))
