import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("package", ["capture_app", "models"])
def test_onnx_runtime_stores_no_id_for_this_computer(package, tmp_path):
    """Every process of ours imports one of these first. ONNX Runtime also keeps quiet if it sees a CI's variables."""
    homes = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME"), str(tmp_path))
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ} | homes
    code = f"import os, {package}; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'; import onnxruntime"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, check=True)
    assert not list(tmp_path.iterdir())
