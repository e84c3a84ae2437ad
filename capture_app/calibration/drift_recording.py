"""Makes a drift calibration from a recording of a white board."""

from capture_app.analysis.analyser import Analysis, Undenoised
from capture_app.calibration.drift import measure_drift
from capture_app.common.progress import Progress
from capture_app.schema.damage import summary
from capture_app.schema.drift import DriftCalibration, DriftConditions
from capture_app.storage.source import Source
from drivers.errors import UserError


def calibrate_drift(source: Source, progress: Progress | None = None) -> DriftCalibration:
    if source.roi:
        raise UserError("A drift calibration needs the whole sensor. Record the board without a region.")
    source.drift, source.calibrations = None, []  # It is what is to be measured.
    index = Analysis(source, Undenoised()).made(progress)
    take = source.take
    conditions = (
        DriftConditions.of(take.camera, take.lens, take.schedule.aperture, take.schedule.speed) if take else None
    )
    calibration = measure_drift(index.keyframes(), conditions)
    if damage := [one for one in index.keyframe_damage if one.kind in ("checksum", "lost_data")]:
        raise UserError(f"The board's openings are damaged: {summary(damage)}. Record it again.")
    calibration.camera_serial = source.serial
    return calibration
