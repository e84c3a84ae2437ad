"""What may be published of how a take was shot. Each field is named here, so that a new one stays private."""

from dataclasses import asdict, fields

from pydantic import JsonValue

from capture_app.quality.verdict import drift_mismatches
from capture_app.schema.schedule import Schedule
from capture_app.schema.take import Take
from capture_app.storage.source import Source
from drivers.errors import UserError
from drivers.formats.roi import Roi

_MULTIPLE = 8  # The authors' program crashes on other sides.
_CONDITIONS = {"biases", "zoom", "aperture", "speed"}
_BUILT_IN_SCENES = "demo", "white", "dark"  # Any other is a path.


def is_simulated(take: Take) -> bool:
    return take.simulation is not None or take.camera.backend == "sim"


def crop_for(source: Source) -> Roi:
    """About the picture's middle."""
    width, height = source.size
    if min(width, height) < _MULTIPLE:
        raise UserError(f"Its picture is {source.size}, and a sequence needs {_MULTIPLE} pixels each way.")
    spare_x, spare_y = width % _MULTIPLE, height % _MULTIPLE
    return Roi(spare_x // 2, spare_y // 2, width - spare_x, height - spare_y)


def schedule_at(source: Source, t_us: int) -> Schedule:
    assert source.take is not None
    changes = [entry.details for entry in source.journal if entry.kind == "schedule" and entry.t_us <= t_us]
    first = asdict(source.take.schedule)
    return Schedule(**{one.name: (first | changes[-1] if changes else first)[one.name] for one in fields(Schedule)})


def rig_facts(source: Source, take: Take) -> dict[str, JsonValue]:
    camera, lens, simulation = take.camera, take.lens, take.simulation
    return {
        "camera": camera.model,
        "sensor": [camera.width, camera.height],
        "biases": dict(camera.settings.biases),
        "trail_ms": camera.settings.trail_ms,
        "masked_pixels": [[x, y] for x, y in camera.settings.masked],
        "roi": asdict(source.roi) if source.roi else None,
        "crop": asdict(crop_for(source)),
        "lens": lens.model,
        "lens_axes": {name: axis.position for name, axis in lens.axes.items()},
        "iris_calibrated": lens.travel.calibrated,
        "schedule": asdict(take.schedule),
        "camera_changes": [
            {"t_us": entry.t_us, "biases": entry.details.get("biases"), "trail_ms": entry.details.get("trail_ms")}
            for entry in source.journal
            if entry.kind == "camera"
        ],
        "drift_calibrations": [
            {"openings": one.openings, **(one.conditions.model_dump(include=_CONDITIONS) if one.conditions else {})}
            for one in source.calibrations
        ],
        "drift_matches": bool(source.calibrations) and not drift_mismatches(source, take),
        "simulation": {
            "scene": simulation.scene if simulation.scene in _BUILT_IN_SCENES else "a picture or video file",
            **{name: getattr(simulation, name) for name in ("light", "pace", "flicker", "room", "seed")},
        }
        if simulation
        else None,
        "app_version": take.app_version,
    }
