"""Makes a drift calibration from a recording of a white board."""

from capture_app.calibration.drift import Conditions, DriftCalibration, measure_drift
from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.pipeline import Pipeline
from capture_app.sources import Progress, Source
from drivers.errors import UserError


def calibrate_drift(source: Source, progress: Progress | None = None) -> DriftCalibration:
    if source.roi:
        raise UserError("A drift calibration needs the whole sensor. Record the board without a region.")
    items = Pipeline(source.size, 1, KeyframeMaker()).run(source.batches(progress))
    take = source.take
    conditions = Conditions.of(take.camera, take.lens, take.schedule.aperture, take.schedule.speed) if take else None
    return measure_drift((item for item in items if isinstance(item, Keyframe)), conditions)
