"""What can be made of one recording. A job is plain data, so that it can be sent to a cluster."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from capture_app.drafts import draft_file, draft_folder
from capture_app.export.amed import write_amed
from capture_app.export.hqf import write_hqf
from capture_app.export.windows import Windows
from capture_app.pipeline import check_fps
from capture_app.reconstruction.bundle import built_in_names, find_bundle
from capture_app.reconstruction.offline import reconstruct
from capture_app.reconstruction.runtime import Model
from capture_app.sources import Progress, Source
from drivers.errors import UserError, needs_torch

Product = Literal["frames", "mp4", "amed", "h5"]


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

    @property
    def suffix(self) -> str:
        """Empty for a folder."""
        return f".{self.product}" if self.product in ("mp4", "h5") else ""

    def portable(self) -> "Job":
        """Returns the same job for another working folder, having checked what is the same for every take."""
        check_fps(self.fps)
        model = self.model if self.model in built_in_names() else str(find_bundle(self.model)[0].resolve())
        return replace(self, model=model, calibration=self.calibration and self.calibration.resolve(strict=True))

    def run(
        self,
        path: Path,
        out: Path,
        overwrite: bool,
        progress: Progress,
        announce: Callable[[str], None],
        threads: int = 0,
    ) -> str:
        """Returns what it made, in words."""
        check_fps(self.fps)
        source = Source(path, self.calibration, self.keyframe_every)
        if self.mode == "fit":
            return self._fit(source, out, overwrite, progress, announce)
        model = Model(self.model, threads)
        if self.product in ("frames", "mp4"):
            announce(model.whereabouts)
            count = reconstruct(source, out, model, self.fps, self.mode == "live", overwrite, progress, self.hdr)
            return f"{count} frame{'s' * (count != 1)}"
        output = draft_file(out, overwrite) if self.suffix else draft_folder(out, overwrite, "sequence_[0-9]*")
        with output as draft, closing(Windows(source, model.denoise, progress)) as windows:
            write_hqf(windows, draft) if self.suffix else write_amed(windows, draft, self.fps)
        return f"{len(windows.spans)} cycle{'s' * (len(windows.spans) != 1)}"

    def _fit(
        self, source: Source, out: Path, overwrite: bool, progress: Progress, announce: Callable[[str], None]
    ) -> str:
        if self.hdr:
            raise UserError("--mode fit writes no HDR keyframes. Leave --hdr out.")
        with needs_torch("The fit"):
            from models.fit.reconstruct import reconstruct_by_fit

        count, report = reconstruct_by_fit(source, out, self.fps, self.exposure, self.bayer, overwrite, progress)
        if report["sampled_events"]:
            announce(
                "Thresholds: ON {on_threshold:.3f}, OFF {off_threshold:.3f}. Residual: {residual:.3f}.".format(**report)
            )
        else:
            announce("Nothing moves between two keyframes, so the thresholds could not be fitted.")
        return f"{count} frame{'s' * (count != 1)}"
