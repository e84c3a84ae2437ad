"""Fits one take to the iris's cycles: it begins before a closing and ends after an opening."""

from capture_app.acquisition.iris_scheduler import IrisScheduler, IrisState
from capture_app.acquisition.recorder import Recorder
from capture_app.acquisition.status import TakeStatus
from capture_app.schema.take import Ending

_SETTLE = 0.15  # After an opening, so that none of it gets into the file.
_PRE_ROLL = 0.25
_TAIL = 0.4


class TakeSequencer:
    """The lens's thread calls `steer`; the camera's thread reads the host times that it sets."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.start_s: float | None = None
        self.end_s: float | None = None
        self.ending = Ending.COMPLETED
        self.stopping = False
        self.openings = 0
        cycles = recorder.take.cycles_wanted
        self._last_opening = cycles + 1 if cycles else None
        self._openings_before = 0
        self._hurried_after: int | None = None

    def steer(self, scheduler: IrisScheduler, now: float) -> None:
        if self.end_s is not None:
            return
        if self.start_s is None:
            if (
                scheduler.state is IrisState.OPEN
            ):  # The operator should not wait out a long cycle: a new one starts now.
                start_s = max(now, scheduler.still_since + _SETTLE)
                scheduler.restart(start_s + _PRE_ROLL)
                self._openings_before, self.start_s = scheduler.openings, start_s
            return
        self.openings = scheduler.openings - self._openings_before
        if self.stopping and self._hurried_after is None:
            soonest = max(self.openings + (scheduler.state is not IrisState.OPENING), 2)
            self._last_opening, self._hurried_after = min(soonest, self._last_opening or soonest), 0
        if scheduler.state is not IrisState.OPEN:
            return
        if self._last_opening and self.openings >= self._last_opening:
            scheduler.rest_until(now + _TAIL + _SETTLE)
            self.end_s = now + _TAIL
        elif self._hurried_after is not None and self._hurried_after < self.openings:
            scheduler.restart(max(now, scheduler.still_since + _PRE_ROLL))
            self._hurried_after = self.openings

    def covers(self, host_s: float) -> bool:
        """With a backlog, the iris goes on to further cycles while the take's end is still being written."""
        return self.start_s is not None and (self.end_s is None or host_s <= self.end_s)

    def complete(self) -> None:
        """Ends the take in this hold, or in the next if the iris is moving."""
        self._last_opening = 1

    def cut(self, ending: Ending, now: float) -> None:
        """Ends the take here, without a last opening."""
        self.ending, self.end_s = ending, now

    def status(self, recording: bool, now_us: int) -> TakeStatus:
        recorder, take = self.recorder, self.recorder.take
        return TakeStatus(
            folder=recorder.folder,
            recording=recording,
            stopping=self.stopping,
            cycles=max(self.openings - 1, 0),
            cycles_wanted=take.cycles_wanted,
            written_bytes=recorder.written_bytes,
            ending=take.ending,
            closed=recorder.done,
            good_cycles_wanted=take.good_cycles_wanted,
            last_hold=self.end_s is not None,
            t_us=now_us - take.clock_offset_us if recording and recorder.started else None,
            clock_offset_us=take.clock_offset_us,
        )
