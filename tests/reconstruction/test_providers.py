"""No GPU is needed: its driver and ONNX Runtime's sessions are stood in for."""

import ctypes
from types import SimpleNamespace

import onnxruntime
import pytest

from capture_app.common import nvidia
from capture_app.common.nvidia import NvidiaGpu, find_gpu
from capture_app.reconstruction.runtime import providers
from capture_app.reconstruction.runtime.bundle import BUILT_IN
from capture_app.reconstruction.runtime.providers import CPU, CUDA, create_session

SEED = BUILT_IN / "compact/seed.onnx"


def choose(monkeypatch, gpu):
    monkeypatch.setattr(providers, "find_gpu", lambda: gpu)
    return providers.default_providers.__wrapped__()


def driver(start=0, version=13000, capability=(8, 9)):
    def fill(reference, value):
        reference._obj.value = value

    return SimpleNamespace(
        cuInit=lambda _: start,
        cuDriverGetVersion=lambda out: fill(out, version),
        cuDeviceGet=lambda *_: 0,
        cuDeviceGetName=lambda name, *_: setattr(name, "value", b"RTX"),
        cuDeviceGetAttribute=lambda out, attribute, _: fill(out, capability[attribute - 75]),
    )


@pytest.mark.parametrize(
    ("library", "expected"),
    [
        (driver(), NvidiaGpu("RTX", 13)),
        (driver(version=12080), NvidiaGpu("RTX", 12)),
        (driver(capability=(6, 1)), NvidiaGpu("RTX", 12)),
        (driver(version=11040), NvidiaGpu("RTX", 11, "its driver is for CUDA 11, and 12 or later is needed")),
        (driver(start=803), NvidiaGpu(fault="its driver does not start (CUDA error 803)")),
        (driver(start=100), None),
    ],
)
def test_the_driver_tells_which_cuda_fits(monkeypatch, library, expected):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    assert find_gpu() == expected


def test_a_card_without_a_driver_is_seen(monkeypatch, tmp_path):
    def missing(_):
        raise OSError

    monkeypatch.setattr(ctypes, "CDLL", missing)
    monkeypatch.setattr(nvidia, "_PCI_DEVICES", tmp_path)
    (card := tmp_path / "card").mkdir()
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x040300\n")  # Sound.
    assert find_gpu() is None
    (card / "class").write_text("0x030200\n")
    assert "not installed" in find_gpu().fault


@pytest.mark.skipif(find_gpu() is not None, reason="needs a computer without a GPU")
@pytest.mark.parametrize("gpu", [None, NvidiaGpu("RTX", 13), NvidiaGpu("RTX", 12), NvidiaGpu("RTX", fault="it is off")])
def test_falling_back_to_the_cpu_is_quiet_and_explained(monkeypatch, capfd, gpu):
    chosen = choose(monkeypatch, gpu)
    assert chosen.chain == [CPU] and ("RTX" if gpu else "no NVIDIA GPU") in chosen.reason
    assert chosen.gpu_unused == bool(gpu) and capfd.readouterr() == ("", "")
    assert ("<1.27" in chosen.remedy) == (gpu == NvidiaGpu("RTX", 12))


@pytest.fixture
def working_gpu(monkeypatch):
    def session(graph, options, providers, enable_fallback):
        assert not enable_fallback
        names = [provider if provider == CPU else provider[0] for provider in providers]
        return SimpleNamespace(chain=providers, get_providers=lambda: names, get_inputs=list, run=lambda *_: None)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Skip loading"))
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    return choose(monkeypatch, NvidiaGpu("RTX", 13))


def test_a_gpu_session_has_no_tf32(capfd, working_gpu):
    (name, options), rest = create_session(SEED, None, working_gpu).chain
    assert (name, options["use_tf32"], rest) == (CUDA, "0", CPU)
    assert not working_gpu.gpu_unused and capfd.readouterr() == ("", "")
