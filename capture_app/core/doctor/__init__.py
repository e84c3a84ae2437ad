"""Checks that this computer is ready to record, and says what to do where it is not."""

from collections.abc import Iterator
from pathlib import Path

from capture_app.common.paths import existing_parent
from capture_app.core.doctor.computer import check_disk, check_onnx, check_qt
from capture_app.core.doctor.devices import check_camera, check_camera_driver, check_lens
from capture_app.core.doctor.finding import Finding
from capture_app.schema.settings import RigConfig

__all__ = ["Finding", "examine"]


def examine(folder: Path, rig: RigConfig, devices: bool = True) -> Iterator[Finding]:
    """Takes seconds. Without `devices`, leaves the camera and the lens alone, for a caller that holds them."""
    yield check_camera_driver(rig.camera)
    if devices:
        yield check_camera()
        yield check_lens(rig)
    yield from check_disk(existing_parent(folder))
    yield check_onnx()
    yield check_qt()
