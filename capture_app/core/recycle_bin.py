"""Windows deletes for good, and without a word, whatever its Recycle Bin does not take."""

import ctypes
import shutil
import sys
from pathlib import Path

_EXPLORER = r"Software\Microsoft\Windows\CurrentVersion\Explorer"
_POLICIES = r"Software\Microsoft\Windows\CurrentVersion\Policies\Explorer"
_FIXED_DRIVE = 3


def why_not_recycled(folder: Path) -> str | None:
    """None if the bin is known to take it."""
    volume = _fixed_volume(folder.resolve())
    settings = rf"{_EXPLORER}\BitBucket\Volume\{volume}"
    if not volume or (megabytes := _setting(settings, "MaxCapacity")) is None:
        return "its drive has no Recycle Bin"
    if _setting(settings, "NukeOnDelete") or _setting(_POLICIES, "NoRecycleFiles"):
        return "the Recycle Bin is switched off"
    percent = _setting(_POLICIES, "RecycleBinSize")
    capacity = shutil.disk_usage(folder).total * percent // 100 if percent else megabytes << 20
    if sum(path.stat().st_size for path in folder.rglob("*")) >= capacity:
        return f"it is larger than the Recycle Bin, which holds {capacity >> 20:,} MB"
    return None


def _fixed_volume(path: Path) -> str | None:
    """Its GUID, in braces. Shares and removable drives have no bin."""
    if sys.platform == "win32":
        kernel, root, name = ctypes.windll.kernel32, *(ctypes.create_unicode_buffer(1024) for _ in range(2))
        if (
            kernel.GetVolumePathNameW(str(path), root, len(root))
            and kernel.GetDriveTypeW(root) == _FIXED_DRIVE
            and kernel.GetVolumeNameForVolumeMountPointW(root, name, len(name))
        ):
            return name.value.removeprefix("\\\\?\\Volume").rstrip("\\")
    return None


def _setting(key: str, name: str) -> int | None:
    if sys.platform == "win32":
        import winreg

        for hive in (winreg.HKEY_LOCAL_MACHINE, winreg.HKEY_CURRENT_USER):
            try:
                with winreg.OpenKey(hive, key) as opened:
                    return int(winreg.QueryValueEx(opened, name)[0])
            except (OSError, ValueError):
                continue
    return None
