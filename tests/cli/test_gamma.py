"""`--gamma` reaches whatever reads a source."""

import cv2
import numpy as np
import pytest

from capture_app.api import open_take
from capture_app.cli import app
from drivers.errors import UserError
from tests.bench import FORMAT_1, RELEASED

SEQUENCE, TAKE = RELEASED / "sequence", FORMAT_1 / "take"


def run(*arguments):
    return app(list(map(str, arguments)), standalone_mode=False)


def test_a_sequence_is_encoded_unless_the_user_says_otherwise(tmp_path):
    def frames(name, *gamma):
        run("reconstruct", SEQUENCE, "--out", tmp_path / name, "--mode", "live", *gamma)
        return [cv2.imread(str(path), 0) for path in sorted((tmp_path / name / "frames").iterdir())]

    usual, linear = frames("usual"), frames("linear", "--gamma", 1)
    assert np.array_equal(usual, frames("encoded", "--gamma", 2.2)) and not np.array_equal(usual, linear)
    assert np.array_equal([frame.picture for frame in open_take(SEQUENCE, gamma=1).frames(mode="live")], linear)
    assert any('"gamma": 1.0' in path.read_text() for path in (tmp_path / "linear").glob(".*.json"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("info", TAKE, "--gamma", 1), "only frames have a gamma"),
        (("export", FORMAT_1, "--format", "amed", "--out", "out", "--gamma", 1), "only frames have a gamma"),
        (("export", SEQUENCE, "--format", "raw", "--out", "out", "--gamma", 1), "holds no frames"),
        *((("info", SEQUENCE, "--gamma", gamma), "must be 0.1 to 10") for gamma in ("0", "nan", "inf", "-1")),
    ],
)
def test_a_gamma_that_makes_no_sense_is_refused(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=words):
        run(*arguments)
    assert not (tmp_path / "out").exists()
