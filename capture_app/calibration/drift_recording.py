"""Makes a drift calibration from a recording of a white board."""

from capture_app.analysis.keyframes.maker import Keyframe, KeyframeMaker
from capture_app.analysis.pipeline import AperturePipeline
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.analysis.segmentation.commands import commands_of
from capture_app.analysis.segmentation.look_ahead import LookAhead
from capture_app.calibration.drift import measure_drift
from capture_app.common.progress import Progress
from capture_app.schema.damage import summary
from capture_app.schema.drift import DriftCalibration, DriftConditions
from capture_app.storage.source import Source
from drivers.errors import UserError


def calibrate_drift(source: Source, progress: Progress | None = None) -> DriftCalibration:
    if source.roi:
        raise UserError("A drift calibration needs the whole sensor. Record the board without a region.")
    index = RecordingIndex(source)
    items = index.items(
        AperturePipeline(source.size, 1, KeyframeMaker(), commands=commands_of(source), look_ahead=LookAhead(source)),
        index.packets(progress),
    )
    take = source.take
    conditions = (
        DriftConditions.of(take.camera, take.lens, take.schedule.aperture, take.schedule.speed) if take else None
    )
    calibration = measure_drift((item for item in items if isinstance(item, Keyframe)), conditions)
    if damage := [one for one in index.keyframe_damage if one.kind in ("checksum", "lost_data")]:
        raise UserError(f"The board's openings are damaged: {summary(damage)}. Record it again.")
    calibration.camera_serial = source.serial
    return calibration
