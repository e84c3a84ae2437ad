"""A recording, for a script: reading it, and labelling it if it is a take."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from capture_app.analysis.analyser import Analysis
from capture_app.analysis.frame_times import request_frames
from capture_app.analysis.motion_windows import motion_windows
from capture_app.analysis.pipeline import check_fps
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.core.trash import move_to_trash
from capture_app.quality.recovery import checked_take
from capture_app.quality.scoring import analysed, scored
from capture_app.reconstruction.frame import Frame
from capture_app.reconstruction.method import load_method
from capture_app.reconstruction.offline import NO_KEYFRAME, frames_without_keyframe
from capture_app.reconstruction.parallel import rendered
from capture_app.schema.damage import END_OF_TIME_US, CycleVerdict, Damage
from capture_app.schema.labels import Choice, Labels
from capture_app.schema.scores import Closure
from capture_app.schema.take import Verdict
from capture_app.storage.library import add_marker, label_cycle, relabel
from capture_app.storage.source import Source
from drivers.datasets.containers import ReadOptions
from drivers.errors import UserError
from drivers.formats.events import Events, Loss, LossKind

StrPath = str | PathLike[str]
Index = TypeVar("Index", bound=RecordingIndex)


def as_tags(tags: Iterable[str]) -> tuple[str, ...]:
    return (tags,) if isinstance(tags, str) else tuple(tags)


class DamageWarning(UserWarning):
    """The events that are being read are not those that were recorded."""


class Recording:
    """Whatever the commands take as a SOURCE. Times are microseconds on the file's own clock."""

    def __init__(
        self, path: StrPath, *, time_unit: str | None = None, topic: str | None = None, gamma: float | None = None
    ) -> None:
        self.path, self._options = Path(path), ReadOptions(time_unit, topic, gamma)
        self._source = Source(self.path, options=self._options)
        self.width, self.height = self._source.size

    def __repr__(self) -> str:
        return f"Recording({str(self.path)!r})"

    @cached_property
    def verdict(self) -> Verdict | None:
        """That of the events as they are now, which it reads. Only a take has one."""
        take = checked_take(self.path) if self._source.take else None
        return take.verdict if take else None

    @property
    def cycle_verdicts(self) -> list[CycleVerdict]:
        """One for each whole cycle, from `cycles[index]` to `cycles[index + 1]`."""
        return self._scored.cycle_verdicts

    @cached_property
    def damage(self) -> list[Damage]:
        return analysed(self._source).damage

    @property
    def labels(self) -> Labels:
        return Labels.of(self.path)

    def label(
        self,
        *,
        scene: str | None = None,
        tags: Iterable[str] | None = None,
        notes: str | None = None,
        choice: Choice | None = None,
    ) -> None:
        """Changes those that are given."""
        changes = {"scene": scene, "tags": None if tags is None else as_tags(tags), "notes": notes, "choice": choice}
        relabel(self._take_folder, **{name: value for name, value in changes.items() if value is not None})

    def label_cycle(self, index: int, **changes: Choice | int | None) -> None:
        """Changes its `choice`, or its trim's `start_us` and `end_us`, which None clears."""
        folder, take = self._take_folder, self._source.take
        cycles = (take and take.verdict and take.verdict.cycles) or self.cycle_verdicts
        if not 0 <= index < len(cycles):
            raise UserError(f"{self.path} has no cycle {index}. It has {len(cycles)} whole ones, counted from 0.")
        label_cycle(folder, cycles[index], **changes)

    def mark(self, t_us: int, text: str = "") -> None:
        add_marker(self._take_folder, t_us, text)

    def trash(self) -> None:
        """Moves the take to the system's trash."""
        move_to_trash(self._take_folder)

    @property
    def _take_folder(self) -> Path:
        if not self._source.take:
            raise UserError(f"{self.path} is not a take's folder.")
        return self.path

    @property
    def cycles(self) -> list[Cycle]:
        """One for each opening."""
        return self._index.cycles

    @property
    def triggers(self) -> np.ndarray:
        """A record for each edge: `t`, `rising` and `channel`."""
        return self._index.trigger_edges

    @property
    def notes(self) -> list[str]:
        """What was assumed or left out in reading it."""
        return list(self._index.source.file.notes)

    def events(self) -> Iterator[Events]:
        """Yields every event, in chunks."""
        for packet in self._source.packets():
            self._warn(packet.losses)
            if len(packet.events):
                yield packet.events

    def motion_events(self, cycle: Cycle) -> Events:
        """Returns those from the end of this cycle's opening to the start of its closing."""
        later = (other for other in self.cycles if other.open_t_us > cycle.open_t_us)
        span = motion_windows([cycle, *later])[0]
        return Events.join([events for _, events in self._warned(self._index, span).events_in([span])])

    def keyframes(self, model: str = "compact") -> Iterator[Frame]:
        """Yields float32 pictures, linear in light and on one scale."""
        if self._source.dataset:
            raise UserError(f"The keyframes of {self.path} are its own pictures.")
        analysis = self._warned(Analysis(self._source, load_method(model)).made())
        return (Frame(keyframe.t_us, keyframe.light()) for keyframe in analysis.keyframes())

    def frames(
        self,
        fps: float = 30,
        mode: Literal["full", "live"] = "full",
        model: str = "compact",
        *,
        at: StrPath | Iterable[int] | None = None,
    ) -> Iterator[Frame]:
        """Yields uint8 pictures, as `reconstruct` writes them.

        `at` takes the place of `fps`: times in microseconds, a file of times, or "triggers" for the rising edges.
        """
        if mode not in ("full", "live"):
            raise UserError(f"The mode must be full or live, not {mode!r}.")
        check_fps(fps)
        method, source = load_method(model), self._source if at is None else Source(self.path, options=self._options)
        made = cache(Analysis(source, method).made)
        if isinstance(at, str | PathLike):
            request_frames(made, str(at))
        elif at is not None:
            source.set_frame_times(sorted({round(t_us) for t_us in at}))

        def frames() -> Iterator[Frame]:
            if (analysis := self._warned(made())).keyframe_times:
                results = rendered(analysis, analysis.frame_times(fps), method, mode == "live")
                yield from (result for result in results if isinstance(result, Frame))
            else:
                warnings.warn(f"{self.path}: {NO_KEYFRAME}", stacklevel=2)
                yield from frames_without_keyframe(analysis, method, fps)

        return frames()

    def closures(self, model: str = "compact", *, keyframe_every: int | None = None) -> Iterator[Closure]:
        """Each hold's closure score, by any model."""
        source = Source(self.path, keyframe_every=keyframe_every, options=self._options)
        if (analysis := self._warned(scored(source, method=load_method(model)))).closure_failure:
            raise UserError(analysis.closure_failure)
        return iter(analysis.closures)

    @cached_property
    def _scored(self) -> Analysis:
        return scored(self._source)

    @cached_property
    def _index(self) -> RecordingIndex:
        return RecordingIndex.of(self._source)

    def _warned(self, index: Index, span: tuple[int, int] = (0, END_OF_TIME_US)) -> Index:
        self._warn(one for one in index.losses if span[0] < (one.end_us or END_OF_TIME_US) and one.start_us < span[1])
        return index

    def _warn(self, losses: Iterable[Loss]) -> None:
        for loss in losses:
            if loss.kind in (LossKind.CHECKSUM, LossKind.HEADER):
                place = "its header" if loss.kind is LossKind.HEADER else f"{loss.start_us / 1e6:.3f} s"
                warnings.warn(f"{self.path} fails its checksum at {place}.", DamageWarning, stacklevel=2)


open_take = Recording
