"""What can be made of one recording. A job is plain data, so that it can be sent to a cluster."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from capture_app.analysis.frame_times import TRIGGERS
from capture_app.analysis.pipeline import check_fps
from capture_app.common.progress import Progress
from capture_app.export.formats import FORMATS, Format
from capture_app.export.formats.request import Announce, Options, Request
from capture_app.reconstruction.runtime.bundle import MANIFEST, built_in_names, find_bundle
from capture_app.schema.labels import Labels
from capture_app.schema.outcome import Outcome
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput
from capture_app.storage.source import Source
from capture_app.storage.source_files import source_files, watch_for_changes
from drivers.datasets.containers import ReadOptions
from drivers.errors import UserError
from drivers.formats.order import put_in_order


def owned_output(product: str, out: Path, sources: Iterable[Path] = ()) -> OwnedOutput:
    if FORMATS[product].suffix:
        return OwnedOutput.file(out, sources)
    return OwnedOutput.folder(out, product, FORMATS[product].writer.PATTERNS, sources)


def model_files(model: str) -> dict[str, Path]:
    """By role, for a provenance."""
    folder, manifest = find_bundle(model)
    return {f"model/{name}": folder / name for name in (MANIFEST, *(f"{graph}.onnx" for graph in manifest.channels))}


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
        inputs = self._inputs(path)
        check_unchanged = watch_for_changes(inputs)
        source = Source(
            path, self.calibration, self.keyframe_every, ReadOptions(self.time_unit, self.topic, self.gamma)
        )
        output = owned_output(self.product, out, inputs.values())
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
        if reuse and (record := output.current(provenance)):
            return Outcome.model_validate(record.details)
        with output.write(provenance, overwrite) as draft:
            request = Request(self, source, labels, draft.path, progress, announce, threads)
            outcome: Outcome = self.format.writer.write(request)
            outcome.notes[:0] = source.file.notes
            check_unchanged(provenance)
            draft.details = outcome.model_dump(mode="json")
        return outcome

    def _inputs(self, path: Path) -> dict[str, Path]:
        inputs = source_files(path) | ({"calibration": self.calibration} if self.calibration else {})
        if self.at and self.at != TRIGGERS:
            inputs["times"] = Path(self.at)
        if self.mode != "fit" and not self.format.events_only:
            inputs |= model_files(self.model)
        return inputs
