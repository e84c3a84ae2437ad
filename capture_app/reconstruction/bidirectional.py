"""The picture from both keyframes of a window, one cycle late."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import zip_longest

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.analysis.pipeline import FrameRequest, PipelineItem
from capture_app.reconstruction import voxels
from capture_app.reconstruction.causal import CausalReconstructor
from capture_app.reconstruction.channels import PassStart, pad
from capture_app.reconstruction.frame import Frame, keyframe_picture, to_grey
from capture_app.reconstruction.gap import fill_gap
from capture_app.reconstruction.mixing import FusedMixer
from capture_app.reconstruction.passes import start_pass
from capture_app.reconstruction.runtime import Model
from capture_app.reconstruction.spool import ArraySpool
from drivers.formats.events import Events
from drivers.prefetch import prefetch

Channels = dict[str, np.ndarray]  # For the mixer, by name.

_STEPS_APART = 12  # How far one pass may get ahead of the other.


class _WindowBuffer:
    """What has come since a keyframe. Slice k holds the motion events just before request k."""

    def __init__(self, keyframe: Keyframe) -> None:
        self.keyframe = keyframe
        self.requests: list[FrameRequest] = []
        self.slices = ArraySpool()
        self._open_slice: list[Events] = []

    def add(self, item: Events | FrameRequest) -> None:
        if isinstance(item, Events):
            self._open_slice.append(item)
        else:
            self.requests.append(item)
            self.end_slice()

    def end_slice(self) -> None:
        self.slices.append(Events.join(self._open_slice).columns)
        self._open_slice = []

    def events(self, index: int) -> Events:
        return Events(*self.slices[index])


class _StoredPass:
    """Each frame's channels, in 8 bits."""

    def __init__(self) -> None:
        self._spool, self._names = ArraySpool(), list[list[str]]()

    def store(self, steps: Iterable[Channels]) -> Iterator[int]:
        """Yields after each step."""
        for channels in steps:
            self._names.append(list(channels))
            self._spool.append([to_grey(channel) for channel in channels.values()])
            yield len(self._names)

    def __getitem__(self, index: int) -> Channels:
        return dict(zip(self._names[index], self._spool[index], strict=True))

    def close(self) -> None:
        self._spool.close()


class _Mixer:
    """Holds the channels that the bundle's mixer asks for, padded, and passes over any others."""

    def __init__(self, model: Model, shape: tuple[int, ...]) -> None:
        self._model, (self._height, self._width) = model, shape
        names = model.manifest.channels["mix"]
        self._inputs = pad(np.zeros((len(names), *shape), np.float32), model.manifest.mix_multiple)
        self._channels = dict(zip(names, self._inputs, strict=True))

    def set(self, channels: Mapping[str, np.ndarray]) -> None:
        height, width = self._height, self._width
        for name in channels.keys() & self._channels.keys():
            channel = self._channels[name]
            scale = 1 / 255 if channels[name].dtype == np.uint8 else 1
            np.multiply(channels[name], np.float32(scale), out=channel[:height, :width], casting="same_kind")
            if name not in voxels.CHANNELS:  # No events happen in the margin.
                channel[height:] = channel[height - 1]
                channel[:, width:] = channel[:, width - 1 : width]

    def run(self) -> np.ndarray:
        return self._model.run("mix", self._inputs)[: self._height, : self._width]


class BidirectionalReconstructor:
    """Close it when done. After the last keyframe there is no backward pass, so those frames are the live ones."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._window: _WindowBuffer | None = None

    def feed(self, item: PipelineItem) -> Iterator[Frame]:
        if not isinstance(item, Keyframe):
            if self._window:
                self._window.add(item)
            return
        window, self._window = self._window, _WindowBuffer(item)
        if window:
            with closing(window.slices):
                yield from self._render(window, item)

    def finish(self) -> Iterator[Frame]:
        if (window := self._window) and window.requests:
            live = CausalReconstructor(self._model)
            yield from live.feed(window.keyframe)
            for index, request in enumerate(window.requests):
                yield from live.feed(window.events(index))
                yield from live.feed(request)

    def close(self) -> None:
        if self._window:
            self._window.slices.close()

    def _render(self, window: _WindowBuffer, last: Keyframe) -> Iterator[Frame]:
        window.end_slice()
        times = [request.t_us for request in window.requests]
        seen = sum(t_us <= last.blind_since_us for t_us in times)
        gamma = self._model.manifest.gamma
        frame = Frame(window.keyframe.t_us, keyframe_picture(window.keyframe, gamma))
        for frame in self._mix(window, last, times[:seen]):
            yield frame
        if seen < len(times):
            yield from fill_gap(self._model, frame, last, times[seen:])

    def _mix(self, window: _WindowBuffer, last: Keyframe, times: list[int]) -> Iterator[Frame]:
        first, model = window.keyframe, self._model
        start, end = PassStart.after(first, hindsight=last), PassStart.before(last)
        mixer, passes_model = (FusedMixer if model.fuses else _Mixer)(model, start.picture.shape), model.halved or model
        mixer.set({"keyframe_0": start.picture, "keyframe_1": end.picture})

        def backward_steps() -> Iterator[Channels]:
            backward = start_pass(passes_model, end, start.picture)
            for index in reversed(range(len(times))):
                backward.add(window.events(index + 1))
                at_keyframe = times[index] == last.blind_since_us
                picture = backward.keyframe if at_keyframe else backward.step(times[index], last.thresholds)
                yield {"backward": picture, **backward.mixer_channels()}

        def forward_steps() -> Iterator[Channels]:
            forward = start_pass(passes_model, start, end.picture)
            for index, t_us in enumerate(times):
                forward.add(window.events(index))
                yield {"forward": forward.step(t_us, last.thresholds), **forward.mixer_channels()}

        with closing(_StoredPass()) as backwards, closing(_StoredPass()) as forwards:
            steps, storing = forward_steps(), backwards.store(backward_steps())
            if model.halved:  # A step shares out badly among cores, and two passes perfectly.
                with closing(prefetch(storing, _STEPS_APART)) as beside:
                    deque(zip_longest(beside, forwards.store(steps)), 0)
                steps = (forwards[index] for index in range(len(times)))
            else:
                deque(storing, 0)
            for index, channels in enumerate(steps):
                mixer.set(channels | backwards[-1 - index] | {"frame_share": np.array(index / max(len(times) - 1, 1))})
                yield Frame(times[index], to_grey(mixer.run(), model.manifest.gamma))
