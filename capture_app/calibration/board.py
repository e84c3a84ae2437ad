"""Makes a drift calibration from a recording of a white board."""

from capture_app.calibration.drift import Conditions, DriftCalibration, measure_drift
from capture_app.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.pipeline import Pipeline
from capture_app.sources import Progress, Source
from capture_app.survey import Survey
from capture_app.takes.damage import summary
from drivers.errors import UserError


def calibrate_drift(source: Source, progress: Progress | None = None) -> DriftCalibration:
    if source.roi:
        raise UserError("A drift calibration needs the whole sensor. Record the board without a region.")
    survey = Survey(source)
    items = survey.items(Pipeline(source.size, 1, KeyframeMaker()), survey.batches(progress))
    take = source.take
    conditions = Conditions.of(take.camera, take.lens, take.schedule.aperture, take.schedule.speed) if take else None
    calibration = measure_drift((item for item in items if isinstance(item, Keyframe)), conditions)
    if damage := [one for one in survey.keyframe_damage if one.kind in ("checksum", "lost_data")]:
        raise UserError(f"The board's openings are damaged: {summary(damage)}. Record it again.")
    calibration.camera_serial = source.serial
    return calibration
