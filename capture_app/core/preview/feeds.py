"""Where the preview's events come from, and at what pace."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum

from capture_app.acquisition.ring_buffer import RingBuffer
from capture_app.acquisition.status import CaptureStatus
from capture_app.analysis.keyframes.maker import Denoiser, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.recording_index import RecordingIndex, ScoredOpening
from capture_app.analysis.segmentation.commands import IrisCommands
from capture_app.analysis.segmentation.segmenter import Segmenter
from capture_app.analysis.subsampling import Sampling
from capture_app.quality.scoring import scored
from capture_app.quality.verdict import current_verdict
from capture_app.schema.damage import CycleVerdict
from capture_app.schema.drift import DriftCalibration
from capture_app.storage.drift_selector import DriftSelector
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import EventPacket
from drivers.formats.evt3 import Evt3Decoder
from drivers.formats.files import CHUNK_BYTES, Bookmark
from drivers.worker import Worker

_POLL, _LONGEST_WAIT = 0.002, 0.03
_MAX_LAG_US = 1_500_000
_SEEK_MARGIN_US = 300_000
_PAST_KEYFRAME_US = 40_000


class Discontinuity(Enum):
    LOST = "lost"  # Events were dropped to catch up.
    JUMP = "jump"  # The user went elsewhere.
    END = "end"


class RigFeed:
    """Skips ahead rather than fall ever further behind."""

    def __init__(
        self, ring: RingBuffer, status: Callable[[], CaptureStatus], calibrations: Sequence[DriftCalibration]
    ) -> None:
        camera, self._status = status().camera, status
        self._sensor, self._roi = camera.size, camera.settings.roi
        self.size = self._roi.size if self._roi else self._sensor
        self._drift = (
            DriftSelector(calibrations, self._sensor, self._roi, lambda t_us: status().conditions_at(t_us))
            if calibrations
            else None
        )
        self._ring = ring
        self._decoder: Evt3Decoder | None = None
        self._read_us = -1

    def segmenter(self, history: float = 0.0) -> Segmenter:
        commands = IrisCommands(lambda: self._status().commands, motorised=not self._status().lens.manual)
        return Segmenter(self.size, history, commands)

    def pipeline(self, fps: float, denoise: Denoiser, segmenter: Segmenter, sampling: Sampling) -> AperturePipeline:
        drift = self._drift
        maker = KeyframeMaker(denoise, (lambda t_us: sampling.picture(drift(t_us))) if drift else None)
        return AperturePipeline(sampling.size, fps, maker, segmenter)

    def read(self, max_bytes: int = CHUNK_BYTES) -> EventPacket | Discontinuity | None:
        """Sleeps briefly and returns None if there is nothing yet."""
        if self._decoder is None:
            self._read_us = self._ring.skip()
            self._decoder = Evt3Decoder(self._sensor, self._read_us)
        data = self._ring.read(max_bytes)
        if data is None or (self._read_us >= 0 and self._ring.head_us - self._read_us > _MAX_LAG_US):
            self._decoder = None
            return Discontinuity.LOST
        if not data:
            time.sleep(_POLL)
            return None
        packet = self._decoder.feed(data)
        self._read_us = packet.until_us
        return self._roi.crop(packet) if self._roi else packet

    def wait_for(self, t_us: int) -> None:
        """Until the stream has reached that time, but only briefly."""
        end = time.monotonic() + _LONGEST_WAIT
        while self._ring.head_us < t_us and time.monotonic() < end:
            time.sleep(_POLL)

    def lag_us(self, t_us: int) -> int:
        return max(self._ring.head_us - t_us, 0)

    def close(self) -> None:
        self._ring.close()


class ReplayFeed:
    """Plays a recording at its own pace, or slower if it must: it drops no events. Any thread may pause and seek."""

    def __init__(self, source: Source) -> None:
        self.source, self.size = source, source.size
        self.index = RecordingIndex(source)  # Fills in while the replay starts.
        self.verdict = source.take.verdict if source.take else None  # The stored one, until the file has been checked.
        self.cycle_verdicts: list[CycleVerdict] | None = None
        self.openings: Sequence[ScoredOpening] = ()
        self.paused = self.ended = False
        self.speed = 1.0  # Below 1 in slow motion.
        self._lock = threading.Lock()
        self._position_us: int | None = None
        self._position_at = 0.0
        self.seeking = True  # Hurrying towards a place that the user chose.
        self._jump: Bookmark | None = None
        self._packets: Iterator[tuple[EventPacket, Bookmark]] = source.read()
        self._closed = False
        self._failures: list[BaseException] = []
        self._indexer = Worker("index", self._index, self._failures.append)

    @property
    def position_us(self) -> int | None:
        with self._lock:
            return self._advance()

    @property
    def seconds(self) -> float:
        """Its length, as far as it has been indexed."""
        return ((self.index.last_t_us or 0) - (self.index.first_t_us or 0)) / 1e6

    def set_paused(self, paused: bool) -> None:
        if self.ended and not paused:
            self.seek(self.index.first_t_us or 0)
        with self._lock:
            self._advance()
            self.paused = paused

    def set_speed(self, speed: float) -> None:
        """Slow motion has more frames, not longer ones, so the pipeline must start afresh."""
        position_us, self.speed = self.position_us, speed
        if position_us is not None:
            self.seek(position_us)

    def skip_cycle(self, onward: bool) -> None:
        position_us = self.position_us or 0
        starts = [cycle.motion_t_us + _PAST_KEYFRAME_US for cycle in self.index.cycles]
        later = [t_us for t_us in starts if t_us > position_us]
        earlier = [t_us for t_us in starts if t_us < position_us - _SEEK_MARGIN_US]
        self.seek(min(later, default=position_us) if onward else max(earlier, default=self.index.first_t_us or 0))

    def seek(self, t_us: int) -> None:
        """Reads from the closing before the keyframe that the picture at `t_us` rests on."""
        cycles = [cycle for cycle in self.index.cycles if cycle.motion_t_us <= t_us]
        start_us = cycles[-1].blind_since_us if cycles else t_us
        with self._lock:
            self._position_us, self.seeking, self.ended = t_us, True, False
            self._jump = self.index.bookmark_before(start_us - _SEEK_MARGIN_US)

    def read(self) -> EventPacket | Discontinuity | None:
        if self._failures:
            raise self._failures[0]
        with self._lock:
            jump, self._jump = self._jump, None
        if jump:
            self._packets = self.source.read(start=jump)
            return Discontinuity.JUMP
        if self.ended:
            time.sleep(_LONGEST_WAIT)
            return None
        if chunk := next(self._packets, None):
            return chunk[0]
        with self._lock:
            if self._jump:
                return None
            self._position_us, self.ended, self.paused = self.index.last_t_us, True, True
        return Discontinuity.END

    def lag_us(self, t_us: int) -> int | None:
        """How long ago `t_us` was due on screen: negative if it is not yet. None if it is no longer wanted."""
        with self._lock:
            if self._jump:
                return None
            if self.ended:
                return 0
            position_us = self._advance()
            if position_us is None or (not self.seeking and position_us - t_us > _MAX_LAG_US // 3):
                position_us = self._position_us = t_us
            self.seeking &= t_us < position_us
            return position_us - t_us

    def close(self) -> None:
        self._closed = True
        self._indexer.join()
        self._packets = iter(())

    def _advance(self) -> int | None:
        now = time.monotonic()
        if self._position_us is not None and not (self.paused or self.seeking):
            self._position_us += round((now - self._position_at) * 1e6 * self.speed)
        self._position_at = now
        return self._position_us

    def _index(self) -> None:
        def check(_: float) -> None:
            if self._closed:
                raise InterruptedError

        with suppress(OSError, UserError):  # The replay meets the same error, and reports it.
            self.index.run(check)  # Quicker, so seeking and the bar come first.
            index = scored(self.source, check)
            self.verdict, self.cycle_verdicts = current_verdict(index), index.cycle_verdicts
            self.openings = index.scored_openings
