"""What a reconstruction method is, and which one `--model` names."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.reconstruction.ae2vid.method import Ae2vid
from capture_app.reconstruction.flow_filter.method import FlowFilter
from capture_app.reconstruction.frame import Frame, LivePass
from capture_app.reconstruction.hold import Hold
from capture_app.reconstruction.integrator.method import Integrator
from capture_app.reconstruction.runtime.bundle import DEFAULT_MODEL, find_bundle
from drivers.errors import UserError
from drivers.formats.events import Size

_REGISTRY = FlowFilter, Ae2vid, Integrator


class Method(Protocol):
    """It keeps nothing of a hold, so several threads may render with one method at once."""

    name: str  # To show beside its scores.
    gamma: float  # Its frames are the keyframes' display values raised to this power.
    needs_keyframe: bool  # If not, it can also start from a flat grey.

    @property
    def digest(self) -> str:
        """Changes with anything that it is made of."""

    @property
    def keyframe_digest(self) -> str:
        """The same for `denoise` alone. Methods that agree in it have the same keyframes."""

    @property
    def provider(self) -> str:
        """Where it runs, in a word."""

    @property
    def provider_note(self) -> str: ...

    def prepare(self, size: Size) -> int:
        """Gets `live` ready for a preview. Returns by how much it will divide the size to keep up."""

    def shared(self, holds: int) -> tuple["Method", int]:
        """How many of so many holds to render at once, after the method that does so on its share of the cores."""

    def denoise(self, channels: np.ndarray) -> np.ndarray:
        """For the `KeyframeMaker`."""

    @property
    def restore(self) -> Callable[[Keyframe], Keyframe] | None:
        """A denoiser that is too slow for a live picture, and takes the place of `denoise` for `full`."""

    def live(self, keyframe: Keyframe) -> LivePass: ...

    def full(self, hold: Hold, following: Keyframe, times: Sequence[int]) -> Iterator[Frame]:
        """A frame for each of the rising `times`, which lie between the two keyframes."""


def load_method(name_or_folder: str = DEFAULT_MODEL, threads: int = 0, offline: bool = False) -> Method:
    """Quick, since each network is loaded when it first runs.

    With 0 `threads` it takes all cores. Only `offline` does it keep them busy while it waits.
    """
    bundle = find_bundle(name_or_folder)
    for method in _REGISTRY:
        if method.runs(bundle.manifest):
            return method(bundle, threads, offline)
    raise UserError(f"The model in {bundle.folder} asks for inputs that this version does not make. Upgrade the app.")
