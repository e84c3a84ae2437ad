"""The picture from both keyframes of a window, one cycle late."""

from collections.abc import Iterator, Mapping
from contextlib import closing

import numpy as np

from capture_app.keyframes.maker import Keyframe
from capture_app.pipeline import Instant, Item
from capture_app.reconstruction import voxels
from capture_app.reconstruction.gap import fill_gap
from capture_app.reconstruction.live import Frame, Live, keyframe_picture, to_grey
from capture_app.reconstruction.passes import start_pass
from capture_app.reconstruction.planes import Start, pad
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


class _Mixer:
    """Holds the planes that the bundle's mixer asks for, padded, and passes over any others."""

    def __init__(self, model: Model, shape: tuple[int, ...]) -> None:
        self._model, (self._height, self._width) = model, shape
        names = model.manifest.planes["mix"]
        self._inputs = pad(np.zeros((len(names), *shape), np.float32), model.manifest.mix_multiple)
        self._planes = dict(zip(names, self._inputs, strict=True))

    def set(self, planes: Mapping[str, np.ndarray | float], scale: float = 1.0) -> None:
        height, width = self._height, self._width
        for name in planes.keys() & self._planes.keys():
            plane = self._planes[name]
            np.multiply(planes[name], np.float32(scale), out=plane[:height, :width], casting="same_kind")
            if name not in voxels.PLANES:  # No events happen in the margin.
                plane[height:] = plane[height - 1]
                plane[:, width:] = plane[:, width - 1 : width]

    def run(self) -> np.ndarray:
        return self._model.run("mix", self._inputs)[: self._height, : self._width]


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
        if (window := self._window) and window.instants:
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
        gamma = self._model.manifest.gamma
        frame = Frame(window.keyframe.t_us, keyframe_picture(window.keyframe, gamma))
        for frame in self._mix(window, last, times[:seen]):
            yield frame
        if seen < len(times):
            yield from fill_gap(self._model, frame, last, times[seen:])

    def _mix(self, window: _Window, last: Keyframe, times: list[int]) -> Iterator[Frame]:
        first, model = window.keyframe, self._model
        start, end = Start.after(first, hindsight=last), Start.before(last)
        backward = start_pass(model, end, start.picture)
        mixer = _Mixer(model, first.levels.shape)
        mixer.set({"keyframe_1": backward.keyframe})
        with closing(Spool()) as stored:
            names: list[str] = []
            for index in reversed(range(len(times))):
                backward.add(window.events(index + 1))
                at_keyframe = times[index] == last.blind_since_us
                picture = backward.keyframe if at_keyframe else backward.step(times[index], last.response)
                planes = {"backward": picture, **backward.evidence()}
                names = list(planes)
                stored.append([to_grey(plane) for plane in planes.values()])
            del backward  # Its state is large.
            forward = start_pass(model, start, end.picture)
            mixer.set({"keyframe_0": forward.keyframe})
            for index, t_us in enumerate(times):
                forward.add(window.events(index))
                mixer.set({"forward": forward.step(t_us, last.response), **forward.evidence()})
                mixer.set(dict(zip(names, stored[-1 - index], strict=True)), scale=1 / 255)
                mixer.set({"frame_share": index / max(len(times) - 1, 1)})
                yield Frame(t_us, to_grey(mixer.run(), model.manifest.gamma))
