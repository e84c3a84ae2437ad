"""A recording as whole cycles: the keyframes on one scale, and the motion events between them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from capture_app.common.progress import Progress
from capture_app.processing.keyframes.intensity import sample
from capture_app.processing.keyframes.maker import Denoiser, Keyframe
from capture_app.processing.motion_windows import events_in, motion_windows
from capture_app.processing.recording_index import RecordingIndex
from capture_app.processing.source_pipeline import pipeline_for
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.spool import ArraySpool
from capture_app.schema.damage import CycleVerdict, DamagedSpan
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.events import TRIGGER, EventPacket, Events

GAMMA = 2.2


class CycleReader:
    """Reads the recording once when it is made, and again for the events. Close it when done.

    Cycles and keyframes keep their numbers in the recording, whichever are left out.
    """

    def __init__(self, source: Source, denoise: Denoiser, progress: Progress, include_bad: bool = False) -> None:
        if source.dataset:
            raise UserError(f"{source.path} has no iris cycles to export. Give a take, or a .raw or .dat file.")
        self.source, self._progress = source, progress
        self.triggers = np.empty(0, TRIGGER)
        self._lights, whites = ArraySpool(), []
        try:
            recording = RecordingIndex(source)
            for item in recording.items(
                pipeline_for(source, 0.01, denoise), recording.packets(lambda share: progress(share / 2))
            ):
                if isinstance(item, Keyframe):
                    self._lights.append([light := item.light(), item.light(denoised=False)])
                    whites.append(np.quantile(sample(light), 0.997))
            self.cycles, self.verdicts = recording.cycles, recording.cycle_verdicts
            if len(self.cycles) < 2:
                raise UserError(f"{source.path} holds no whole cycle, from one opening to the next.")
            self.kept = [verdict.index for verdict in self.verdicts if verdict.good or include_bad]
            self.left_out = [] if include_bad else [verdict for verdict in self.verdicts if not verdict.good]
            if not self.kept:
                raise no_good_cycle(source, self.left_out)
        except BaseException:
            self.close()
            raise
        self.keyframes = sorted({index + end for index in self.kept for end in (0, 1)})
        self._white = np.float32(max(whites[index] for index in self.keyframes))
        self.spans = motion_windows(self.cycles)[:-1]

    def damaged_spans(self, indices: Iterable[int]) -> list[DamagedSpan]:
        """From keyframe to keyframe, for the bad ones among these cycles."""
        return [
            DamagedSpan(
                start_us=self.spans[bad.index][0], end_us=bad.end_us, reason=f"cycle {bad.index}, {bad.reasons}"
            )
            for bad in (self.verdicts[index] for index in indices)
            if not bad.good
        ]

    def picture(self, index: int, denoised: bool = True) -> np.ndarray:
        return to_grey(self._lights[index][not denoised] / self._white, 1 / GAMMA)

    def events(self, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, Events]]:
        """Also collects the `triggers`."""

        def packets() -> Iterator[EventPacket]:
            for packet in self.source.packets(lambda share: self._progress(0.5 + share / 2)):
                if len(packet.triggers):
                    self.triggers = np.concatenate([self.triggers, packet.triggers])
                yield packet

        yield from events_in(reading := packets(), spans)
        deque(reading, 0)

    def close(self) -> None:
        self._lights.close()


def no_good_cycle(source: Source, bad: Sequence[CycleVerdict]) -> UserError:
    first = f" {bad[0]}" if bad else ""
    return UserError(f"{source.path} holds no good cycle.{first} To export it all the same, add --include-bad-cycles.")
