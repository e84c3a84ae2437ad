"""What can be made of one recording. A job is plain data, so that it can be sent to a cluster."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from capture_app.analysis.frame_times import TRIGGERS
from capture_app.analysis.pipeline import check_fps
from capture_app.common.progress import Announce, Progress
from capture_app.export.earlier_results import Part, check_no_worse
from capture_app.export.formats import FORMATS, Format
from capture_app.export.formats.request import Options, Request
from capture_app.reconstruction.runtime.bundle import built_in_names, find_bundle
from capture_app.schema.labels import Labels
from capture_app.schema.outcome import Outcome
from capture_app.schema.output_record import OutputRecord
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput
from capture_app.storage.source import Source
from capture_app.storage.source_files import source_files, watch_for_changes
from drivers.datasets.containers import ReadOptions
from drivers.errors import UserError
from drivers.formats.order import put_in_order


def part_of(product: str, path: str) -> Part:
    return Part(path, None) if FORMATS[product].suffix else Part(path, product, FORMATS[product].writer.PATTERNS)


def model_files(model: str) -> dict[str, Path]:
    """By role, for a provenance."""
    return {f"model/{path.name}": path for path in find_bundle(model).files}


@dataclass(frozen=True)
class Job(Options):
    def __post_init__(self) -> None:
        check_fps(self.fps)
        if (self.start, self.end) != (None, None) and not self.format.events_only:
            names = " and ".join(name for name, one in FORMATS.items() if one.events_only)
            raise UserError(f"--start and --end are for --format {names}.")
        if self.gamma is not None and self.format.events_only:
            raise UserError(f"--format {self.product} holds no frames. Leave --gamma out.")

    @property
    def format(self) -> Format:
        return FORMATS[self.product]

    @property
    def suffix(self) -> str:
        return self.format.suffix

    def place(self, source: Path, out: Path) -> Path:
        """An `out` without the product's suffix is a folder, in which the file gets the source's name."""
        if self.suffix and out.suffix.lower() != self.suffix:
            return out / ((source.resolve().name if source.is_dir() else source.stem) + self.suffix)
        return out

    def portable(self) -> "Job":
        """Returns the same job for another working folder, having checked what is the same for every take."""
        if self.gamma is not None:
            raise UserError("Takes have no frames, and only frames have a gamma. Leave --gamma out.")
        model = self.model if self.model in built_in_names() else str(find_bundle(self.model)[0].resolve())
        at = self.at and (self.at if self.at == TRIGGERS else str(Path(self.at).resolve(strict=True)))
        return replace(self, at=at, model=model, calibration=self.calibration and self.calibration.resolve(strict=True))

    def run(
        self, path: Path, out: Path, overwrite: bool, progress: Progress, announce: Announce, threads: int = 0
    ) -> Outcome:
        output = partial(OwnedOutput, out, *part_of(self.product, out.name)[1:])
        return Outcome.model_validate(self.make(path, output, None, progress, announce, threads, overwrite).details)

    def make(
        self,
        path: Path,
        output_from: Callable[[Iterable[Path]], OwnedOutput],
        earlier: Mapping[str, str] | None,
        progress: Progress,
        announce: Announce = lambda _: None,
        threads: int = 0,
        overwrite: bool = True,
    ) -> OutputRecord:
        """A batch gives the inputs of the take's `earlier` result, and what is up to date there is not made again."""
        inputs = self._inputs(path)
        check_unchanged = watch_for_changes(inputs)
        reading = ReadOptions(self.time_unit, self.topic, self.gamma)
        source, output = Source(path, self.calibration, self.keyframe_every, reading), output_from(inputs.values())
        if not overwrite:
            output.check(replace=False)  # Before a long take is hashed.
        options = {name: value for name, value in asdict(self).items() if name not in ("model", "calibration")}
        options["at"] = "times" if "times" in inputs else self.at
        honours_labels = not (self.include_rejected or self.product == "frames" or self.mode == "fit")
        labels = Labels.of(path) if source.take else Labels()
        labels = labels if honours_labels else labels.model_copy(update={"cycles": ()})
        cuts = [one.model_dump() for one in labels.cycles if one.choice == "reject" or one.trimmed]
        markers = [one.model_dump() for one in labels.markers if self.format.holds_markers]
        with ThreadPoolExecutor(1, "numba") as beside:  # It takes a while to start, and hashing leaves a core free.
            beside.submit(put_in_order, np.zeros(0, np.int64), 0)
            provenance = Provenance.of(inputs, **options, labels=[*cuts, *markers])
        faults = source.faults
        if earlier is None:
            record = output.record()
            earlier = record.provenance.inputs if record and record.provenance.same_recording(provenance) else {}
        elif (record := output.current(provenance)) and record.details.get("faults", []) == faults:
            return record
        check_no_worse(path, earlier, provenance.inputs, "move that result away")
        with output.write(provenance, overwrite) as draft:
            request = Request(self, source, labels, draft.path, progress, announce, threads)
            outcome: Outcome = self.format.writer.write(request)
            outcome.notes[:0], outcome.faults = source.file.notes, faults
            check_unchanged(provenance)
            draft.details = outcome.model_dump(mode="json")
        record = output.record(output.newest_root)
        assert record is not None
        return record

    def _inputs(self, path: Path) -> dict[str, Path]:
        inputs = source_files(path) | ({"given calibration": self.calibration} if self.calibration else {})
        if self.at and self.at != TRIGGERS:
            inputs["times"] = Path(self.at)
        if self.mode != "fit" and not self.format.events_only:
            inputs |= model_files(self.model)
        return inputs
