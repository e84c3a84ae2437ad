"""The Python interface. The rest of the package may change from one release to the next."""

from capture_app.analysis.segmentation.segmenter import Cycle
from capture_app.api.library import export, list_takes, publish, reconstruct, verify
from capture_app.api.live import LiveKeyframe
from capture_app.api.recording import DamageWarning, Recording, open_take
from capture_app.api.rig import Rig, Tuning, connect
from capture_app.api.running_take import RunningTake
from capture_app.export.publish.run import PublishReport
from capture_app.reconstruction.frame import Frame
from capture_app.schema.damage import CycleVerdict, Damage
from capture_app.schema.scores import Closure
from drivers.errors import UserError
from drivers.formats.events import Events

__all__ = [
    "Closure",
    "Cycle",
    "CycleVerdict",
    "Damage",
    "DamageWarning",
    "Events",
    "Frame",
    "LiveKeyframe",
    "PublishReport",
    "Recording",
    "Rig",
    "RunningTake",
    "Tuning",
    "UserError",
    "connect",
    "export",
    "list_takes",
    "open_take",
    "publish",
    "reconstruct",
    "verify",
]
