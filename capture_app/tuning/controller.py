"""What every controller needs: each commanded opening, joined with the keyframe that came of it."""

from abc import ABC, abstractmethod
from collections import deque

from capture_app.acquisition.commands import Send
from capture_app.acquisition.status import CaptureStatus, CommandedOpening
from capture_app.analysis.keyframes.maker import Keyframe
from capture_app.schema.scores import MIN_FIRED, Closure

_EARLIEST_US = 50_000  # A command's time is an estimate.
_TIMEOUT_US = 700_000  # After the ramp, for an opening to be seen to end.


def _sound(keyframe: Keyframe) -> bool:
    return bool(
        keyframe.opening and keyframe.opening.scores.fired >= MIN_FIRED and not keyframe.opening.scores.saturated
    )


class ScheduleController(ABC):
    """For one thread. Others may read `message`, `share` and `done`, and call `cancel`."""

    NEEDS_CLOSURES, NEEDS_FULL_SIZE = False, True

    def __init__(self, send: Send) -> None:
        self.message, self.share, self.done = "", 0.0, False
        self._send = send
        self._keyframes: deque[Keyframe] = deque(maxlen=2)
        self._closures: deque[tuple[int, Closure]] = deque(maxlen=2)  # By the time of the keyframe after.
        self._known_us: int | None = None
        self._cancelled = False

    def add_keyframe(self, keyframe: Keyframe, closure: Closure | None = None) -> None:
        """`closure` is that of the hold before it. If either keyframe failed, it says nothing of the hold."""
        if closure and self._keyframes and _sound(self._keyframes[-1]) and _sound(keyframe):
            self._closures.append((keyframe.t_us, closure))
        self._keyframes.append(keyframe)

    def events_lost(self) -> None:
        """Events were dropped, so a missing keyframe says nothing of the opening."""
        self._known_us = None if self._known_us is None else -1

    def cancel(self) -> None:
        self._cancelled = True

    def steer(self, status: CaptureStatus, t_us: int) -> None:
        """`t_us` is how far the stream has been looked at."""
        if self._known_us is None:
            self._begin(status)
        if self._known_us is None or self._known_us < 0:
            self._known_us = t_us
        for commanded, following in zip(status.openings, [*status.openings[1:], None], strict=False):
            if commanded.t_us <= self._known_us or self.done:
                continue
            end_us = min(
                commanded.t_us + round(commanded.ramp * 1e6) + _TIMEOUT_US, following.t_us if following else 1 << 62
            )
            keyframe = next((k for k in self._keyframes if commanded.t_us - _EARLIEST_US < k.t_us <= end_us), None)
            if not keyframe and t_us < end_us:
                break
            self._known_us = commanded.t_us
            self._opened(commanded, keyframe, status)
        if self._cancelled:
            self.finish()

    def finish(self) -> None:
        if not self.done:
            self._end()
            self.done = True

    def _closure_before(self, keyframe: Keyframe | None) -> Closure | None:
        return dict(self._closures).get(keyframe.t_us) if keyframe else None

    def _begin(self, status: CaptureStatus) -> None:  # noqa: B027
        pass

    @abstractmethod
    def _opened(self, commanded: CommandedOpening, keyframe: Keyframe | None, status: CaptureStatus) -> None:
        """Without a `keyframe`, no opening was seen."""

    def _end(self) -> None:  # noqa: B027
        pass
