"""Changes the rig profile, and puts it into words."""

from contextlib import closing
from dataclasses import replace

from capture_app.schema.settings import DEVICE_OPTIONS, RigConfig, camera_key
from drivers.cameras.base import CameraSettings
from drivers.errors import UserError
from drivers.lenses.grbl import check_options


def with_devices(profile: RigConfig, choice: RigConfig) -> RigConfig:
    """Simulated devices are never remembered: next time, those that are attached must win."""
    camera = profile.camera if choice.camera == "sim" else choice.camera
    simulated_lens = choice.lens == "sim" or (choice.camera == "sim" and choice.lens is None)
    lens = profile.lens if simulated_lens else choice.lens
    return replace(choice, camera=camera, lens=lens, settings=profile.settings, by_camera=profile.by_camera)


def changed_profile(profile: RigConfig, choice: RigConfig, camera_settings: bool) -> RigConfig:
    """With `camera_settings`, opens the camera: they are checked against it, and stored by its serial."""
    changed = with_devices(profile, choice)
    if changed.lens == "grbl":
        check_options(changed.port, changed.travel)
    if not camera_settings:
        if choice.camera == "sim" or choice.lens == "sim":
            raise UserError("Simulated devices are not stored. Give --camera sim to each command that should use them.")
        return changed
    from capture_app.acquisition.rig import open_camera  # The drivers are slow to load.

    with closing(open_camera(replace(choice, settings=CameraSettings()))[0]) as camera:
        camera.info.check(settings := choice.settings_for(camera.info))
        return replace(changed, by_camera=profile.by_camera | {camera_key(camera.info): settings})


def describe_devices(profile: RigConfig) -> str:
    """As the options that would choose them. Empty for the defaults."""
    values = {name: getattr(profile, name) for name in DEVICE_OPTIONS}
    return " ".join(
        f"--{name.replace('_', '-')} {format(value, 'g' if isinstance(value, float) else '')}"
        for name, value in values.items()
        if value and value != getattr(RigConfig, name)
    )


def describe_settings(settings: CameraSettings) -> str:
    """Empty for the defaults."""
    parts = [f"{name} {value}" for name, value in settings.biases.items() if value]
    if roi := settings.roi:
        parts.append(f"region {roi.x},{roi.y},{roi.width},{roi.height}")
    if settings.trigger:
        parts.append("trigger input")
    if settings.trail_ms:
        parts.append(f"TRAIL {settings.trail_ms} ms")
    return ", ".join(parts)


def describe_profile(profile: RigConfig) -> list[str]:
    parts = {"Devices": describe_devices(profile)}
    parts |= {f"Camera {key}": describe_settings(settings) for key, settings in profile.by_camera.items()}
    return [f"{title}: {text}" for title, text in parts.items() if text]
