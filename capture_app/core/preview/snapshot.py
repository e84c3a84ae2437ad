"""All that the window shows of the preview at one moment."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from capture_app.analysis.keyframes.scores import OpeningReport
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.segmentation.flicker import Flicker
from capture_app.analysis.segmentation.segmenter import Cycle, Phase
from drivers.formats.events import Size
from drivers.formats.roi import Roi

HISTORY = 12.0  # Seconds of rates.
_NO_SIZE = Size(0, 0)


class Pictures(NamedTuple):
    """Of a region of the sensor, perhaps from only some of its pixels."""

    region: Roi
    live: np.ndarray
    keyframe: np.ndarray


@dataclass(frozen=True)
class Snapshot:
    t_us: int = 0
    phase: Phase = Phase.MOTION
    size: Size = _NO_SIZE  # The sensor's.
    layers: tuple[Pictures, ...] = ()  # The whole view, and perhaps a zoomed region.
    cpu_limited: bool = False  # Whether they are coarser than the screen.
    events: np.ndarray | None = None
    keyframe_us: int = 0
    tone: ToneCurve | None = None
    openings: tuple[OpeningReport, ...] = ()  # The latest, oldest first.
    flicker: Flicker | None = None
    stale: bool = False  # Events were lost since the keyframe.
    rates: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # Rows of t_us, OFF and ON, per pixel.
    cycles: tuple[Cycle, ...] = ()
    delay_us: int = 0
    dropped_frames: int = 0
    triggers: int = 0  # Edges so far.
    provider: str = ""
    provider_note: str = ""  # Why the model runs where it does.
    gpu_unused: bool = False
    message: str = "Starting…"

    @property
    def live(self) -> np.ndarray | None:
        return self.layers[0].live if self.layers else None

    @property
    def keyframe(self) -> np.ndarray | None:
        return self.layers[0].keyframe if self.layers else None

    @property
    def held(self) -> bool:
        """From a closing until its keyframe is made."""
        return self.phase is not Phase.MOTION
