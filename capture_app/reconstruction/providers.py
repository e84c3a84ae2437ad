"""Chooses where ONNX Runtime runs, and can say why."""

import ctypes
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from capture_app.common.paths import cache_folder

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"

_QUIET = 4  # Failures come as exceptions. Anything lower also prints them, in red.


class Providers(NamedTuple):
    chain: list[Any]  # As InferenceSession takes it.
    reason: str  # Why it is the CPU; empty if it is not.


def _loads(linux: str, windows: str) -> bool:
    try:
        ctypes.CDLL(windows if sys.platform == "win32" else linux)
    except OSError:
        return False
    return True


def _failure(chain: list[Any], graph: bytes, example: np.ndarray) -> str | None:
    """Really runs a graph: a provider can be listed, and even load, without being able to."""
    try:
        with redirect_stdout(StringIO()):
            session = onnxruntime.InferenceSession(graph, providers=chain, enable_fallback=False)
        if session.get_providers()[0] != chain[0][0]:
            return "its CUDA or cuDNN libraries did not load"
        session.run(None, {session.get_inputs()[0].name: example})
    except Exception as error:  # ONNX Runtime's errors share no other base.
        return str(error).strip().splitlines()[0][-200:]
    return None


@cache
def choose_providers(trial_graph: bytes) -> Providers:
    """`trial_graph` is a small network of one picture."""
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_QUIET)
    if not _loads("libcuda.so.1", "nvcuda.dll"):
        return Providers([CPU], "there is no NVIDIA GPU")
    if CUDA not in onnxruntime.get_available_providers():
        return Providers([CPU], "there is a GPU, but this ONNX Runtime was built without CUDA; install onnxruntime-gpu")
    with suppress(Exception), redirect_stdout(StringIO()):
        onnxruntime.preload_dlls()  # Finds the libraries that pip installed.
    example = np.zeros((1, 1, 64, 64), np.float32)
    cuda = [(CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}), CPU]
    if failure := _failure(cuda, trial_graph, example):
        return Providers([CPU], f'the GPU is unusable ({failure}); try pip install "onnxruntime-gpu[cuda,cudnn]"')
    if _loads("libnvinfer.so.10", "nvinfer_10.dll"):
        (engines := cache_folder() / "tensorrt").mkdir(parents=True, exist_ok=True)
        chain = [(TENSORRT, {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(engines)}), *cuda]
        if not _failure(chain, trial_graph, example):
            return Providers(chain, "")
    return Providers(cuda, "")
