"""What can be made of one recording. A job is plain data, so that it can be sent to a cluster."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from capture_app.analysis.cycle_selection import CycleSelection
from capture_app.analysis.frame_times import TRIGGERS, request_frames, unmet_requests
from capture_app.analysis.pipeline import check_fps
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.common.progress import Progress
from capture_app.export.amed import AMED_PATTERNS, write_amed
from capture_app.export.cycle_reader import CycleReader, all_rejected, no_good_cycle
from capture_app.export.event_files import write_events
from capture_app.reconstruction.bundle import MANIFEST, built_in_names, find_bundle
from capture_app.reconstruction.offline import damaged_spans, no_opening, reconstruct
from capture_app.reconstruction.output import FOLDER_PATTERNS, TIMESTAMPS
from capture_app.reconstruction.runtime import Model
from capture_app.schema.damage import DamagedSpan
from capture_app.schema.labels import Labels
from capture_app.schema.outcome import Outcome
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput
from capture_app.storage.source import Source
from capture_app.storage.source_files import source_files, watch_for_changes
from drivers.datasets.containers import ReadOptions
from drivers.errors import UserError, needs_torch
from drivers.formats.order import put_in_order

Product = Literal["frames", "mp4", "amed", "h5", "e2vid", "raw"]
Announce = Callable[[str], None]

_FOLDER_PATTERNS = {"frames": FOLDER_PATTERNS, "amed": AMED_PATTERNS}
_EVENT_FILES = {"e2vid": ".txt", "raw": ".raw"}
_INDEXING = 0.05  # Of the work of a video.


def owned_output(product: Product, out: Path, sources: Iterable[Path] = ()) -> OwnedOutput:
    if product in _FOLDER_PATTERNS:
        return OwnedOutput.folder(out, product, _FOLDER_PATTERNS[product], sources)
    return OwnedOutput.file(out, sources)


def model_files(model: str) -> dict[str, Path]:
    """By role, for a provenance."""
    folder, manifest = find_bundle(model)
    return {f"model/{name}": folder / name for name in (MANIFEST, *(f"{graph}.onnx" for graph in manifest.channels))}


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


@dataclass(frozen=True)
class Job:
    product: Product
    mode: str = "full"
    fps: float = 30
    model: str = "compact"
    calibration: Path | None = None
    keyframe_every: int | None = None
    hdr: bool = False
    exposure: float = 0
    bayer: str | None = None
    include_bad_cycles: bool = False  # A folder of frames, and the fit, always do.
    include_rejected: bool = False  # Rejected cycles, and trimmed ends. Those two always do.
    time_unit: str | None = None
    topic: str | None = None
    at: str | None = None  # TRIGGERS, or a file of times.
    edge: str = "rising"
    channel: int | None = None
    start: float | None = None
    end: float | None = None

    @property
    def suffix(self) -> str:
        """Empty for a folder."""
        return "" if self.product in _FOLDER_PATTERNS else _EVENT_FILES.get(self.product, f".{self.product}")

    def place(self, source: Path, out: Path) -> Path:
        """An `out` without the product's suffix is a folder, in which the file gets the source's name."""
        if self.suffix and out.suffix.lower() != self.suffix:
            return out / ((source.resolve().name if source.is_dir() else source.stem) + self.suffix)
        return out

    def portable(self) -> "Job":
        """Returns the same job for another working folder, having checked what is the same for every take."""
        check_fps(self.fps)
        model = self.model if self.model in built_in_names() else str(find_bundle(self.model)[0].resolve())
        at = self.at and (self.at if self.at == TRIGGERS else str(Path(self.at).resolve(strict=True)))
        return replace(self, at=at, model=model, calibration=self.calibration and self.calibration.resolve(strict=True))

    def run(
        self,
        path: Path,
        out: Path,
        overwrite: bool,
        progress: Progress,
        announce: Announce,
        threads: int = 0,
        reuse: bool = False,
    ) -> Outcome:
        """With `reuse`, earlier output stays if it was made from the same content in the same way."""
        check_fps(self.fps)
        inputs = self._inputs(path)
        check_unchanged = watch_for_changes(inputs)
        source = Source(path, self.calibration, self.keyframe_every, ReadOptions(self.time_unit, self.topic))
        output = owned_output(self.product, out, inputs.values())
        if not overwrite:
            output.check(replace=False)  # Before a long take is hashed.
        options = {name: value for name, value in asdict(self).items() if name not in ("model", "calibration")}
        options["at"] = "times" if "times" in inputs else self.at
        honours_labels = not (self.include_rejected or self.product == "frames" or self.mode == "fit")
        labels = Labels.of(path) if source.take else Labels()
        labels = labels if honours_labels else labels.model_copy(update={"cycles": ()})
        cuts = [one.model_dump() for one in labels.cycles if one.choice == "reject" or one.trimmed]
        markers = [one.model_dump() for one in labels.markers if self.product in ("amed", "h5")]
        with ThreadPoolExecutor(1, "numba") as beside:  # It takes a while to start, and hashing leaves a core free.
            beside.submit(put_in_order, np.zeros(0, np.int64), 0)
            provenance = Provenance.of(inputs, **options, labels=[*cuts, *markers])
        if reuse and (record := output.current(provenance)):
            return Outcome.model_validate(record.details)
        with output.write(provenance, overwrite) as draft:
            requested = request_frames(source, self.at, self.edge, self.channel) if self.at else []
            if self.product in _EVENT_FILES:
                outcome = write_events(
                    source, draft.path, self.product == "raw", labels, self.start, self.end, progress
                )
            elif self.mode == "fit":
                outcome = self._fit(source, draft.path, progress, announce)
            elif self.product in ("frames", "mp4"):
                model = Model(self.model, threads, offline=True)
                outcome = self._reconstruct(source, draft.path, model, labels, progress, announce)
            else:
                outcome = self._export(source, draft.path, Model(self.model, threads), labels, progress)
            outcome.notes[:0] = source.file.notes
            if requested:
                stamps = (draft.path / TIMESTAMPS).read_text().split() if self.product == "frames" else []
                outcome.notes += unmet_requests(requested, outcome.frames, int(stamps[0]) if stamps else None)
            if self.product == "mp4" and outcome.warnings:
                from capture_app.reconstruction.video import add_video_comment

                add_video_comment(draft.path, "\n".join(outcome.warnings))
            check_unchanged(provenance)
            draft.details = outcome.model_dump(mode="json")
        return outcome

    def _inputs(self, path: Path) -> dict[str, Path]:
        inputs = source_files(path) | ({"calibration": self.calibration} if self.calibration else {})
        if self.at and self.at != TRIGGERS:
            inputs["times"] = Path(self.at)
        if self.mode != "fit" and self.product not in _EVENT_FILES:
            inputs |= model_files(self.model)
        return inputs

    def _export(self, source: Source, draft: Path, model: Model, labels: Labels, progress: Progress) -> Outcome:
        with closing(CycleReader(source, model, labels, progress, self.include_bad_cycles)) as reader:
            if self.product == "h5":
                from capture_app.export.hqf import write_hqf  # HDF5 is slow to load.

                write_hqf(reader, draft)
            else:
                write_amed(reader, draft, self.fps)
        summary, damaged = _counted(len(reader.kept), "cycle"), reader.damaged_spans(reader.kept)
        return Outcome(summary=summary, left_out=reader.left_out, damaged=damaged, notes=reader.selection.notes)

    def _reconstruct(
        self, source: Source, draft: Path, model: Model, labels: Labels, progress: Progress, announce: Announce
    ) -> Outcome:
        announce(model.provider_note)
        outcome, live, leave_out, done = Outcome(), self.mode == "live", [], 0.0
        if self.product == "mp4" and (labels.cycles or not self.include_bad_cycles) and not source.dataset:
            index, done = RecordingIndex.with_keyframes(source, lambda share: progress(_INDEXING * share)), _INDEXING
            if not (index.cycles or self.include_bad_cycles):
                raise no_opening(source)
            outcome.left_out = [
                verdict for verdict in index.cycle_verdicts if not (verdict.good or self.include_bad_cycles)
            ]
            if outcome.left_out and len(outcome.left_out) == len(index.cycle_verdicts):
                raise no_good_cycle(source, outcome.left_out)
            leave_out = [
                span
                for span in damaged_spans(source, index, live)
                if any(span.start_us < cycle.end_us and cycle.start_us < span.end_us for cycle in outcome.left_out)
            ]
            selection = CycleSelection(labels, index.cycles, index.cycle_verdicts)
            gone = {*selection.rejected, *(cycle.index for cycle in outcome.left_out)}
            if gone and len(gone) == len(selection.spans):
                raise all_rejected(source)
            outcome.notes = selection.notes
            leave_out += (DamagedSpan(start_us=a, end_us=b, reason="rejected") for a, b in selection.excluded_spans())

        def advance(share: float) -> None:
            progress(done + (1 - done) * share)

        count = reconstruct(source, draft, model, self.fps, live, advance, self.hdr, leave_out, outcome.damaged.extend)
        if not count:
            raise no_good_cycle(source, outcome.left_out)
        outcome.summary, outcome.frames = _counted(count, "frame"), count
        return outcome

    def _fit(self, source: Source, draft: Path, progress: Progress, announce: Announce) -> Outcome:
        if self.hdr:
            raise UserError("--mode fit writes no HDR keyframes. Leave --hdr out.")
        with needs_torch("The fit"):
            from models.fit.reconstruct import reconstruct_by_fit

        outcome = Outcome()
        count, report = reconstruct_by_fit(
            source, draft, self.fps, self.exposure, self.bayer, progress, outcome.damaged.extend
        )
        if report["sampled_events"]:
            announce(
                "Thresholds: ON {on_threshold:.3f}, OFF {off_threshold:.3f}. Residual: {residual:.3f}.".format(**report)
            )
        else:
            announce("Nothing moves between two keyframes, so the thresholds could not be fitted.")
        outcome.summary, outcome.frames = _counted(count, "frame"), count
        return outcome
