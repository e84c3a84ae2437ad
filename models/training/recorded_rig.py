"""What recorded windows tell of their sensor, so that the simulator can film scenes like theirs on one like it."""

import cv2
import numpy as np

from capture_app.analysis.keyframes.event_counts import EventCountImage
from drivers.formats.events import Size
from models.training.clips import WindowItems

_BLOCK, _QUIET_SHARE = 8, 0.2
_MAX_PHOTOS, _PHOTO_SIDE, _DARKEST = 24, 640, 1e-3
_TRAIL_US = 100_000


class RecordedRig:
    def __init__(self) -> None:
        self.photos: list[np.ndarray] = []  # Its keyframes.
        self._rates: list[np.ndarray] = []
        self._thresholds: list[tuple[float, float]] = []
        self._filtered: list[bool] = []

    def add(self, window: WindowItems) -> None:
        light = np.maximum(window.first.light(), _DARKEST)
        motion, (height, width) = EventCountImage(Size(*light.shape[::-1])), light.shape
        for parts in window.slices:
            for events in parts:
                motion.add(events)
        small = -(-width // _BLOCK), -(-height // _BLOCK)
        planes = *motion.counts.astype(np.float32), light
        off, on, brightness = (cv2.resize(plane, small, interpolation=cv2.INTER_AREA) for plane in planes)
        lit = brightness >= np.median(brightness)  # The dark has a noise of its own.
        quiet = lit & (off + on <= np.quantile((off + on)[lit], _QUIET_SHARE))
        seconds = max(window.last.blind_since_us - window.first.t_us, 1) / 1e6
        self._rates.append(np.array([off[quiet].mean(), on[quiet].mean()]) / seconds)
        self._thresholds.append((window.last.thresholds.off, window.last.thresholds.on))
        self._filtered.append(window.first.filtered)
        if len(self.photos) < _MAX_PHOTOS:
            scale = min(_PHOTO_SIDE / max(light.shape), 1)
            self.photos.append(cv2.resize(light, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))

    def sensor(self, rng: np.random.Generator) -> dict[str, float]:
        """Returns fields of a SensorModel, drawn around the measured ones. Leak counts as noise."""
        quietest = sorted(self._rates, key=sum)[: len(self._rates) // 4 + 1]  # In the others, the camera may move.
        off_hz, on_hz = np.mean(quietest, axis=0) * rng.lognormal(0, 0.12, 2) + 1e-3
        fields = {"noise_hz": off_hz + on_hz, "noise_on_share": on_hz / (off_hz + on_hz), "leak_hz": 0.0, "trail_us": 0}
        if np.mean(self._filtered) > 0.5:  # Then the events say little of the thresholds.
            return fields | {"trail_us": _TRAIL_US}
        # Noise leans the thresholds' ratio, so only their mean is taken.
        off, on = np.sqrt(np.prod(np.median(self._thresholds, axis=0))) * rng.lognormal(0, 0.1, 2)
        return fields | {"off_threshold": off, "on_threshold": on}
