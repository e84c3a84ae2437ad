"""What the window tells the preview's threads, and what they share."""

import threading
from collections.abc import Callable

from capture_app.acquisition.status import CaptureStatus
from capture_app.analysis.subsampling import Sampling
from capture_app.core.preview.composer import Publisher
from capture_app.core.preview.last_cycle import LastCycle
from capture_app.core.preview.resolution import Resolution
from capture_app.reconstruction.method import Method
from capture_app.tuning.controller import ScheduleController
from drivers.formats.events import Size

LONGEST_WAIT = 0.25  # For a frame, if the preview is behind or unwatched.


class PreviewContext:
    method: Method
    keyframe_method: Method  # The same on all cores. Nothing else runs while a keyframe is awaited.

    def __init__(self, status: Callable[[], CaptureStatus | None], out: Publisher, resolution: Resolution) -> None:
        self.status, self.out = status, out
        self.controller: ScheduleController | None = None  # The preview's threads call it, one at a time.
        self.resolution, self.last_cycle = resolution, LastCycle()
        self.watched = True  # If not, it makes only a few frames a second.
        self.focusing = False  # Sharpness is judged on every pixel.
        self.stopping = threading.Event()

    def samplings(self, sensor: Size) -> tuple[Sampling, ...]:
        measuring = self.controller and self.controller.NEEDS_FULL_SIZE and not self.controller.done
        return self.resolution.samplings(sensor, self.focusing or bool(measuring))
