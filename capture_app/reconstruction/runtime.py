"""Runs a bundle's graphs with ONNX Runtime."""

import ctypes
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from capture_app.reconstruction.bundle import DEFAULT_MODEL, INPUT_PLANES, find_bundle
from capture_app.reconstruction.planes import pad
from drivers.errors import UserError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@cache
def _providers() -> list[str]:
    """Asks for CUDA only where a driver is installed: anywhere else, trying it fills the terminal with errors."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return [_CPU]
    return [provider for provider in (_CUDA, _CPU) if provider in onnxruntime.get_available_providers()]


def open_session(path: Path, threads: int = 0) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Idle cores belong to the recorder.
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, providers=_providers())
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise UserError(f"Cannot load {path}: {str(error).splitlines()[0]}. Make the bundle again.") from None


class Model:
    """Except for `denoise`, takes planes that are already padded to `multiple`."""

    def __init__(self, name_or_folder: str = DEFAULT_MODEL, threads: int = 0) -> None:
        folder, manifest = find_bundle(name_or_folder)
        self.multiple = manifest.multiple
        self._sessions = {name: open_session(folder / f"{name}.onnx", threads) for name in INPUT_PLANES}

    @property
    def provider(self) -> str:
        """The one that really loaded."""
        return self._sessions["step"].get_providers()[0].removesuffix("ExecutionProvider")

    def denoise(self, planes: np.ndarray) -> np.ndarray:
        height, width = planes.shape[1:]
        return np.ascontiguousarray(self._run("denoise", pad(planes, self.multiple))[0][0, :, :height, :width])

    def seed(self, keyframe: np.ndarray) -> np.ndarray:
        return self._run("seed", keyframe[None])[0]

    def step(self, planes: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        picture, state = self._run("step", planes, state=state)
        return picture[0, 0], state

    def mix(self, planes: np.ndarray) -> np.ndarray:
        return self._run("mix", planes)[0][0, 0]

    def _run(self, graph: str, planes: np.ndarray, **more: np.ndarray) -> list[np.ndarray]:
        return self._sessions[graph].run(None, {"planes": planes[None], **more})
