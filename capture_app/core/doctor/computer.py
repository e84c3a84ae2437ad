"""Checks the disk, ONNX Runtime and Qt."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryFile

from capture_app.core.display import check_display
from capture_app.core.doctor.finding import Finding
from drivers.errors import UserError
from drivers.usb import Access

_LINK_RATE = 200e6  # Bytes a second that an EVK4 can send.
_MIN_FREE = 10e9
_TEST_BYTES = 256 << 20


def check_disk(folder: Path) -> Iterator[Finding]:
    free = shutil.disk_usage(folder).free
    detail = f"{free / 1e9:.1f} GB are free in {folder}."
    yield Finding("disk space", *(("ok", detail) if free >= _MIN_FREE else ("low", detail, "Free some space.")))
    if free < 4 * _TEST_BYTES:
        return
    block = os.urandom(_TEST_BYTES // 32)
    try:
        with TemporaryFile(dir=folder, buffering=0) as file:
            started = time.perf_counter()
            file.writelines([block] * 32)
            os.fsync(file.fileno())
            rate = _TEST_BYTES / (time.perf_counter() - started)
    except OSError as error:
        yield Finding("disk speed", Access.FORBIDDEN, f"Cannot write to {folder}: {error.strerror}.", "Choose another.")
        return
    detail = f"It writes {rate / 1e6:.0f} MB/s; the camera can send {_LINK_RATE / 1e6:.0f}."
    yield Finding("disk speed", *(("ok", detail) if rate >= _LINK_RATE else ("slow", detail, "Record to an SSD.")))


def check_onnx() -> Finding:
    builds = []
    for name in ("onnxruntime", "onnxruntime-gpu"):
        with suppress(PackageNotFoundError):
            builds.append(f"{name} {version(name)}")
    remedy = "pip uninstall -y onnxruntime onnxruntime-gpu, then: python run.py install"
    if len(builds) > 1:
        return Finding("onnx", "conflict", f"{' and '.join(builds)} overwrite each other.", remedy)
    try:
        from capture_app.reconstruction.method import load_method
        from capture_app.reconstruction.runtime.providers import default_providers

        note = load_method().provider_note
    except (ImportError, UserError) as error:
        return Finding("onnx", "broken", str(error), remedy)
    providers = default_providers()
    return Finding("onnx", "gpu unused" if providers.gpu_unused else "ok", note, providers.remedy)


def check_qt() -> Finding:
    try:
        check_display()
    except UserError as error:
        cause, _, remedy = str(error).partition(". ")
        return Finding("qt", "no window", f"{cause}.", remedy)
    return Finding("qt", "ok", "The window can open.")
