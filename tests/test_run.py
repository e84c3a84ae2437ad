"""`run.py`, with pip stood in for."""

import subprocess
import sys

import pytest
from packaging.requirements import Requirement

import run
from capture_app.common.nvidia import NvidiaGpu


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Returns what pip was asked to install."""
    for name in ("python", "pip"):
        (tmp_path / name).touch()
    for name, path in (("VENV", tmp_path), ("PROGRAMS", tmp_path), ("PYTHON", tmp_path / "python")):
        monkeypatch.setattr(run, name, path)

    def installed(gpu=None, dev=False, works=lambda _: True):
        asked = []
        monkeypatch.setattr(run, "find_gpu", lambda: gpu)
        monkeypatch.setattr(run, "succeeds", lambda *command: asked.append(command[5:]) or works(command))
        run.install(dev)
        return asked

    return installed


def test_cuda_is_fetched_only_for_a_driver_and_only_once(install):
    assert install(NvidiaGpu(fault="there is no driver")) == [(".",)]
    assert install() == []
    assert install(NvidiaGpu("RTX", 13)) == [(".", "onnxruntime-gpu[cuda,cudnn]>=1.21")]
    assert install(NvidiaGpu("RTX", 13)) == install() == []
    assert install(dev=True) == [(".[cluster,dev,models]",)]


def test_the_app_is_installed_even_if_cuda_cannot_be(install, capsys):
    assert install(NvidiaGpu("RTX", 12), works=lambda command: command[-1] == ".")[1:] == [(".",)]
    assert "the CPU is used" in capsys.readouterr().err


def test_a_failed_install_is_tried_again(install):
    with pytest.raises(SystemExit, match="installation failed"):
        install(works=lambda _: False)
    assert install() == [(".",)]


@pytest.mark.parametrize(
    ("system", "machine", "build"),
    [
        ("linux", "x86_64", "onnxruntime-gpu"),
        ("linux", "aarch64", "onnxruntime-gpu"),
        ("win32", "AMD64", "onnxruntime-gpu"),
        ("win32", "ARM64", "onnxruntime"),
        ("darwin", "arm64", "onnxruntime"),
        ("darwin", "x86_64", "onnxruntime"),
    ],
)
def test_each_system_gets_one_onnx_runtime_and_a_camera_driver(system, machine, build):
    lines = (run.ROOT / "requirements.txt").read_text("utf-8").splitlines()
    wanted = [Requirement(line) for line in lines if line and not line.startswith("#")]
    where = {"sys_platform": system, "platform_machine": machine}
    names = [one.name for one in wanted if not one.marker or one.marker.evaluate(where)]
    assert [name for name in names if "onnx" in name] == [build] and "neuromorphic-drivers" in names


def test_it_needs_nothing_but_python():
    assert subprocess.run([sys.executable, "-S", "-E", "-c", "import run"], cwd=run.ROOT).returncode == 0
