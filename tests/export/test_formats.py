"""Each registered format works wherever formats are offered."""

import numpy as np
import pytest

from capture_app import api
from capture_app.export.formats import EXPORTS
from tests.storage.outputs import export, manifest, put_take


@pytest.mark.parametrize("name", EXPORTS)
def test_a_batch_of_any_format_is_written_and_repeated(take, tmp_path, name):
    put_take(take, tmp_path / "takes/a")
    export(tmp_path / "takes", out := tmp_path / "out", kind=name)
    assert api.export(tmp_path / "takes", out, name, fps=5) == []
    assert (out / f"a{EXPORTS[name].suffix}").exists() and manifest(out)["takes"][0]["status"] == "done"
    assert api.verify(out)


def test_a_trim_at_a_frame_leaves_no_empty_table(take, tmp_path):
    """The window trims at a frame's time, and ends a microsecond after one."""
    copy = api.open_take(put_take(take, tmp_path / "a"))
    first = (copy.cycles[0].motion_t_us // 100_000 + 1) * 100_000
    copy.label_cycle(0, start_us=first + 33_333, end_us=first + 200_001)
    api.export(copy.path, tmp_path / "out", fps=30)
    tables = [np.load(path)["arr_0"] for path in (tmp_path / "out").glob("sequence_0/events/*")]
    assert len(tables) == 5 and all(map(len, tables))
