"""Asks NVIDIA's driver about the GPU. `run.py` uses it before anything is installed, so it has no dependencies."""

import ctypes
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_NO_GPU = (34, 100)  # cuInit's results for the toolkit's stub library, and for no device.
_CAPABILITY = (75, 76)  # The attributes that hold the compute capability.
_PCI_DEVICES = Path("/sys/bus/pci/devices")


class NvidiaGpu(NamedTuple):
    name: str = "NVIDIA GPU"
    cuda: int | None = None  # The newest major version of CUDA that both it and its driver can run.
    fault: str = ""  # Why the driver cannot use it.

    @property
    def requirement(self) -> str:
        """The ONNX Runtime that fits, with its CUDA and cuDNN libraries. From 1.27 on it is built for CUDA 13."""
        return "onnxruntime-gpu[cuda,cudnn]" + (">=1.21,<1.27" if self.cuda == 12 else ">=1.21")


def find_gpu() -> NvidiaGpu | None:
    """Returns the first, which is the one that ONNX Runtime uses."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return NvidiaGpu(fault="NVIDIA's driver is not installed") if _on_pci_bus() else None
    try:
        return _ask(driver)
    except AttributeError:
        return NvidiaGpu()


def _ask(driver: ctypes.CDLL) -> NvidiaGpu | None:
    if result := driver.cuInit(0):
        return None if result in _NO_GPU else NvidiaGpu(fault=f"its driver does not start (CUDA error {result})")
    version, device, major, minor = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGet(ctypes.byref(device), 0)
    driver.cuDeviceGetName(name, len(name), device)
    for value, attribute in zip((major, minor), _CAPABILITY, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    cuda = version.value // 1000
    if (major.value, minor.value) < (7, 5):  # CUDA 13 dropped the GPUs before Turing.
        cuda = min(cuda, 12)
    fault = f"its driver is for CUDA {cuda}, and 12 or later is needed" if cuda < 12 else ""
    return NvidiaGpu(name.value.decode(errors="replace"), cuda, fault)


def _on_pci_bus() -> bool:
    """Linux lists a graphics card that has no driver too."""
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            if (device / "vendor").read_bytes()[:6] == b"0x10de" and (device / "class").read_bytes()[:4] == b"0x03":
                return True
    return False
