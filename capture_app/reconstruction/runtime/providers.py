"""Chooses where ONNX Runtime runs, and can say why."""

import logging
from contextlib import redirect_stdout
from functools import cache
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from capture_app.common.nvidia import NvidiaGpu, find_gpu
from capture_app.reconstruction.runtime.bundle import BUILT_IN, DEFAULT_MODEL
from drivers.errors import UserError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

_QUIET = 4  # Failures come as exceptions. Anything lower also prints them, in red.
_CUDA_OPTIONS = {
    "use_tf32": "0",  # It is on by default, and its 10-bit mantissa's errors would build up in the recurrent state.
    "cudnn_conv_algo_search": "HEURISTIC",  # The default times every algorithm whenever a size is new.
}
_log = logging.getLogger(__name__)


class Providers(NamedTuple):
    chain: list[Any]  # As InferenceSession takes it.
    reason: str = ""  # Why it is the CPU; empty if it is not.
    remedy: str = ""  # Empty unless a GPU is going unused.

    @property
    def gpu_unused(self) -> bool:
        return bool(self.remedy)


@cache
def default_providers() -> Providers:
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_QUIET)
    if not (gpu := find_gpu()):
        return Providers([CPU], "there is no NVIDIA GPU")
    if gpu.fault:
        remedy = "Install NVIDIA's current driver, restart the computer, and run: python run.py install"
        return Providers([CPU], f"the {gpu.name} is unusable, as {gpu.fault}", remedy)
    install = f'python run.py install (or pip install "{gpu.requirement}")'
    chain = [(CUDA, _CUDA_OPTIONS), CPU]
    if not getattr(onnxruntime, "cuda_version", None) and CUDA not in onnxruntime.get_available_providers():
        reason = f"the {gpu.name} is unused, as this ONNX Runtime was built without CUDA"
        return Providers([CPU], reason, f"Run: pip uninstall onnxruntime, then {install}")
    if failure := _version_fault(gpu) or _trial_fault(chain):
        return Providers([CPU], f"the {gpu.name} is unusable ({failure})", f"Run: {install}")
    return Providers(chain)


def create_session(
    path: Path, options: onnxruntime.SessionOptions, providers: Providers
) -> onnxruntime.InferenceSession:
    try:
        return _session(path, providers.chain, options)
    except Exception as error:
        remedy = "Make the bundle again" + ("" if providers.reason else ", or close other programs that use the GPU")
        raise UserError(f"Cannot load {path}: {_first_line(error)}. {remedy}.") from None


def _session(
    graph: Path, chain: list[Any], options: onnxruntime.SessionOptions | None = None
) -> onnxruntime.InferenceSession:
    """ONNX Runtime's own fall-back prints to standard output, and would leave the state on the wrong device."""
    session = onnxruntime.InferenceSession(str(graph), options, providers=chain, enable_fallback=False)
    if chain != [CPU] and session.get_providers()[0] != chain[0][0]:
        raise RuntimeError("its libraries did not load")
    return session


def _version_fault(gpu: NvidiaGpu) -> str | None:
    built_for = (getattr(onnxruntime, "cuda_version", None) or "0").split(".")[0]
    if gpu.cuda and int(built_for) > gpu.cuda:
        return f"this ONNX Runtime needs CUDA {built_for}, and the GPU or its driver stops at {gpu.cuda}"
    return None


def _trial_fault(chain: list[Any]) -> str | None:
    """Really runs a graph: a provider can be listed, and even load, without being able to."""
    printed = StringIO()
    try:
        with redirect_stdout(printed):
            onnxruntime.preload_dlls()  # Finds the libraries that pip installed.
        session = _session(BUILT_IN / DEFAULT_MODEL / "seed.onnx", chain)
        inputs = {slot.name: np.zeros((1, slot.shape[1], 64, 64), np.float32) for slot in session.get_inputs()}
        session.run(None, inputs)
    except Exception as error:
        _log.warning("The GPU failed its trial. %s", printed.getvalue(), exc_info=True)
        return _first_line(printed.getvalue() if "Failed" in printed.getvalue() else error)[-200:]
    return None


def _first_line(text: object) -> str:
    return str(text).strip().partition("\n")[0].rstrip(".")
