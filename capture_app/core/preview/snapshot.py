"""All that the window shows of the preview at one moment."""

from dataclasses import dataclass, field

import numpy as np

from capture_app.analysis.keyframes.scores import OpeningReport
from capture_app.analysis.keyframes.tone_curve import ToneCurve
from capture_app.analysis.segmentation.flicker import Flicker
from capture_app.analysis.segmentation.segmenter import Cycle, Phase

HISTORY = 12.0  # Seconds of rates.


@dataclass(frozen=True)
class Snapshot:
    t_us: int = 0
    phase: Phase = Phase.MOTION
    live: np.ndarray | None = None
    events: np.ndarray | None = None
    keyframe: np.ndarray | None = None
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
    def held(self) -> bool:
        """From a closing until its keyframe is made."""
        return self.phase is not Phase.MOTION
