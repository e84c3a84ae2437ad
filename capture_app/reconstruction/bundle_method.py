"""What the methods that run a bundle share: its keyframe networks, and two passes that step at each frame."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import ceil
from typing import ClassVar, Self

import numpy as np

from capture_app.analysis.keyframes import denoiser_input
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.common.hashing import combined_sha256
from capture_app.reconstruction.bidirectional import Mixer, Pass, mixed_pictures
from capture_app.reconstruction.frame import Frame, LivePass, keyframe_picture, to_grey
from capture_app.reconstruction.gap import follow_flow
from capture_app.reconstruction.hold import Hold
from capture_app.reconstruction.pass_start import PassStart, earlier_picture, pad
from capture_app.reconstruction.runtime.bundle import DEFAULT_MODEL, Bundle, find_bundle
from capture_app.reconstruction.runtime.networks import Networks
from capture_app.schema.bundle import BundleManifest
from drivers.formats.events import Events, Size

PICTURE = ("picture",)
DENOISERS = denoiser_input.CHANNELS, denoiser_input.FIRST_CHANNELS
Graphs = Mapping[str, Sequence[tuple[str, ...]]]  # By graph, each set of channels that can be made for it.

_REQUIRED = {"seed", "step", "mix"}
_TILE_SIDE, _TILE_MARGIN = 368, 32


def _tiles(length: int, multiple: int) -> Iterator[tuple[slice, slice, slice]]:
    """Along one axis: each tile, the same with its margins, and where it lies within that."""
    step = ceil(length / ceil(length / _TILE_SIDE) / multiple) * multiple
    for start in range(0, length, step):
        first, end = max(start - _TILE_MARGIN, 0), min(start + step, length)
        yield slice(start, end), slice(first, end + _TILE_MARGIN), slice(start - first, end - first)


class StepForEachFrame:
    def __init__(self, run: Pass, start: PassStart, keyframe: Keyframe, gamma: float) -> None:
        self._picture = to_grey(start.picture, gamma)
        self._run, self._thresholds_at, self._gamma = run, keyframe.thresholds_at, gamma

    def add(self, events: Events) -> None:
        self._run.add(events)

    def advance(self, t_us: int, shed: bool = False) -> None:
        """It has no steps but the frames'."""

    def picture(self, t_us: int) -> np.ndarray:
        self._picture = to_grey(self._run.step(t_us, self._thresholds_at(t_us)), self._gamma)
        return self._picture

    def held(self) -> np.ndarray:
        return self._picture


class NetworkMixer:
    """The bundle's `mix` graph makes the picture. In the padding, channels of events are zero."""

    def __init__(self, networks: Networks, shape: tuple[int, ...], of_events: Container[str] = ()) -> None:
        self._networks, (self._height, self._width), self._of_events = networks, shape, of_events
        names = networks.manifest.channels["mix"]
        self._inputs = pad(np.zeros((len(names), *shape), np.float32), networks.manifest.mix_multiple)
        self._channels = dict(zip(names, self._inputs, strict=True))

    def set(self, channels: Mapping[str, np.ndarray]) -> None:
        height, width = self._height, self._width
        for name in channels.keys() & self._channels.keys():
            channel = self._channels[name]
            scale = 1 / 255 if channels[name].dtype == np.uint8 else 1
            np.multiply(channels[name], np.float32(scale), out=channel[:height, :width], casting="same_kind")
            if name not in self._of_events:
                channel[height:] = channel[height - 1]
                channel[:, width:] = channel[:, width - 1 : width]

    def run(self) -> np.ndarray:
        return self._networks.picture("mix", self._inputs)[: self._height, : self._width]


class BundleMethod(ABC):
    GRAPHS: ClassVar[Graphs]
    needs_keyframe = True

    def __init__(self, bundle: Bundle, threads: int = 0, offline: bool = False) -> None:
        self.name, self.gamma = bundle.folder.resolve().name, bundle.manifest.gamma
        self.networks = Networks(bundle, threads, offline)
        own = bundle.manifest.channels.get("denoise") in DENOISERS
        self._denoiser = self.networks if own else Networks(find_bundle(DEFAULT_MODEL), threads)

    @classmethod
    def runs(cls, manifest: BundleManifest) -> bool:
        graphs = manifest.channels
        return set(graphs) >= _REQUIRED and all(names in cls.GRAPHS.get(graph, ()) for graph, names in graphs.items())

    @cached_property
    def digest(self) -> str:
        return combined_sha256([*self.networks.bundle.files, self._denoiser.bundle.graph("denoise")])

    @cached_property
    def keyframe_digest(self) -> str:
        return combined_sha256([self._denoiser.bundle.graph("denoise")])

    @property
    def provider(self) -> str:
        return self.networks.provider

    @property
    def provider_note(self) -> str:
        return self.networks.provider_note

    def prepare(self, size: Size) -> int:
        """A first run is slow, on a GPU above all, so it is made here at the size that later ones will have."""
        self.denoise(np.zeros((len(denoiser_input.CHANNELS), *size.shape), np.float32))
        return self._try_steps(PassStart.flat(size))

    def shared(self, holds: int) -> tuple[Self, int]:
        return self, 1

    def denoise(self, channels: np.ndarray) -> np.ndarray:
        manifest, (height, width) = self._denoiser.manifest, channels.shape[1:]
        channels, multiple = channels[: len(manifest.channels["denoise"])], manifest.multiple
        log_intensity = np.empty((len(denoiser_input.RESULTS), height, width), np.float32)
        for tile in product(_tiles(height, multiple), _tiles(width, multiple)):  # Whole, it would take much memory.
            own, read, kept = zip(*tile, strict=True)
            log_intensity[:, *own] = self._denoiser.run("denoise", pad(channels[:, *read], multiple))[0][:, *kept]
        return log_intensity

    @property
    def restore(self) -> Callable[[Keyframe], Keyframe] | None:
        return None

    def live(self, keyframe: Keyframe) -> LivePass:
        start = PassStart.after(keyframe)
        return StepForEachFrame(self._start_pass(start, earlier_picture(keyframe, start)), start, keyframe, self.gamma)

    def full(self, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[Frame]:
        seen = bisect_right(times, following.blind_since_us)
        frame = Frame(hold.keyframe.t_us, keyframe_picture(hold.keyframe, self.gamma))
        for t_us, picture in zip(times, self._mixed(hold, following, times[:seen]), strict=False):
            yield (frame := Frame(t_us, to_grey(picture, self.gamma)))
        if seen < len(times):
            yield from self._fill_gap(frame, following, times[seen:])

    def _mixed(self, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[np.ndarray]:
        mixer = self._mixer(following.log_intensity.shape)
        return (picture for picture, _ in mixed_pictures(hold, following, times, self._start_pass, mixer))

    def _mixer(self, shape: tuple[int, ...]) -> Mixer:
        return NetworkMixer(self.networks, shape)

    def _fill_gap(self, last: Frame, following: Keyframe, times: Sequence[int]) -> Iterator[Frame]:
        return follow_flow(last, following, times, self.gamma)

    def _try_steps(self, start: PassStart) -> int:
        self._start_pass(start, start.picture).step(1, start.thresholds)
        return 1

    @abstractmethod
    def _start_pass(self, start: PassStart, other: np.ndarray) -> Pass:
        """`other` is the picture of another keyframe."""
