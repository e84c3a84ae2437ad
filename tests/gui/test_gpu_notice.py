import pytest

from capture_app.core.preview import worker
from capture_app.reconstruction.runtime.providers import CPU, Providers


@pytest.mark.parametrize("remedy", ["", "Install it."])
def test_an_unused_gpu_is_in_plain_sight(open_window, wait, take, monkeypatch, remedy):
    monkeypatch.setattr(worker, "default_providers", lambda: Providers([CPU], "of a fault", remedy))
    with open_window(take) as window:
        wait(lambda: window.core.snapshot.provider)
        window.banner.refresh()
        assert window.banner.gpu.isVisible() == bool(remedy)
