"""The app replaces and removes only what it wrote, only while that is unchanged, and never a source."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from capture_app.export.check import check_output, is_output
from capture_app.export.jobs import Job
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput
from drivers.errors import UserError
from tests.bench import FORMAT_1, RELEASED, until
from tests.storage.outputs import command, contents, end_at_step, export, reconstruct
from tests.systems import WINDOWS

APP = Path(__file__).parents[2] / "app.py"


def test_a_sequence_is_never_reconstructed_into_itself(tmp_path):
    before = contents(sequence := shutil.copytree(RELEASED / "sequence", tmp_path / "sequence"))
    alias = tmp_path / ("SEQUENCE" if WINDOWS else "link")  # There, a link needs a privilege.
    if not WINDOWS:
        alias.symlink_to(sequence)
    for out in (sequence, alias, sequence / "events/..", sequence / "frames/x.mp4"):
        with pytest.raises(UserError, match="what it is made from"):
            reconstruct(sequence, out, "--overwrite")
    assert contents(sequence) == before


def test_a_picture_saved_among_the_keyframes_stays(takes, tmp_path):
    reconstruct(takes / "a", out := tmp_path / "out", "--hdr")
    for name in ("keyframes/best.png", "keyframes/000001 copy.png", "hdr/notes.txt"):
        (out / name).write_text("mine")
    reconstruct(takes / "b", out, "--overwrite")
    assert [path.read_text() for path in out.glob("*/*") if not path.stem.isdigit()] == ["mine"] * 3
    assert not list(out.glob("hdr/*.tiff")) and not (out / "keyframes/000002.png").exists()


@pytest.mark.parametrize("name", ["keyframes/000001.png", "timestamps.txt", "frames/000900.png"])
def test_a_changed_file_or_a_stranger_among_the_frames_is_named(takes, tmp_path, name):
    reconstruct(takes / "b", out := tmp_path / "out")
    (out / name).write_text("mine")
    before = contents(out)
    with pytest.raises(UserError, match=re.escape(str(Path(name)))):
        reconstruct(takes / "a", out, "--overwrite")
    assert contents(out) == before


def test_a_file_changed_during_the_run_stays(takes, tmp_path):
    reconstruct(takes / "b", video := tmp_path / "video.mp4")
    with pytest.raises(UserError, match="changed after"):
        Job("mp4", fps=5).run(takes / "b", video, True, lambda _: video.write_text("mine"), print)
    assert video.read_text() == "mine"


def test_a_source_that_changes_during_the_run_gives_nothing(takes, tmp_path):
    with pytest.raises(UserError, match="while it was being read"):
        Job("h5").run(
            takes / "b", tmp_path / "b.h5", False, lambda _: (takes / "b/journal.jsonl").write_text(""), print
        )
    assert not (tmp_path / "b.h5").exists()


def test_frames_and_a_data_set_share_a_folder(takes, tmp_path):
    export(takes / "a", out := tmp_path / "out")
    before = contents(out)
    reconstruct(out / "sequence_0", out, "--overwrite")
    assert before.items() < contents(out).items()


def test_output_is_still_the_apps_after_its_folder_is_copied(takes, tmp_path):
    export(takes / "a", tmp_path / "out")
    export(takes / "b", copy := shutil.copytree(tmp_path / "out", tmp_path / "copy"), "--overwrite")
    assert [path.name for path in copy.glob("[!.]*")] == ["sequence_0"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mine.mp4", ["reconstruct", "{take}"]),
        ("mine.mp4", ["reconstruct", "{take}", "--mode", "fit"]),
        ("mine.h5", ["export", "{take}", "--format", "h5"]),
        ("mine.png", ["tune", "--camera", "sim"]),
        ("mine.json", ["calibrate", "drift", "{take}"]),
    ],
)
def test_no_command_replaces_a_users_file(takes, tmp_path, name, arguments):
    (mine := tmp_path / name).write_text("mine")
    with pytest.raises(UserError, match=f"no record of writing .*{name}"):
        command(*(word.format(take=takes / "a") for word in arguments), "--out", mine, "--overwrite")
    assert mine.read_text() == "mine"


def test_the_window_saves_over_its_own_files_only(open_window, wait, tmp_path):
    (mine := tmp_path / "mine.bias").write_text("0 % bias_fo\n")
    with open_window(width=64, height=48) as window:
        panel = window.camera_panel
        wait(lambda: panel._info)
        for _ in range(2):
            panel.save(tmp_path / "new.bias")
            assert panel.note.text() == "Saved new.bias."
        panel.save(mine)
        assert "no record" in panel.note.text() and mine.read_text() == "0 % bias_fo\n"


def test_the_last_releases_output_is_left_alone(tmp_path):
    before = contents(old := shutil.copytree(FORMAT_1 / "batch", tmp_path / "old"))
    take = shutil.copytree(FORMAT_1 / "Plain_001", tmp_path / "takes/Plain_001")
    with pytest.raises(UserError, match=r"release 0\.1\.0"):
        export(take.parent, old, "--overwrite")
    with pytest.raises(UserError, match="no record of writing"):
        export(take, old / "Plain_001", "--overwrite")
    assert contents(old) == before and not check_output(old).problems
    (old / "Plain_001/sequence_0/frames/frame_0.png").unlink()
    assert "frame_0.png is missing" in check_output(old).problems[0]


def test_a_record_cannot_reach_out_of_its_folder(takes, tmp_path):
    export(takes / "b", out := tmp_path / "out")
    (record,) = out.glob(".*")
    facts = json.loads(record.read_text())
    facts["files"]["../takes/b/labels.json"] = "0" * 64
    record.write_text(json.dumps(facts))
    with pytest.raises(UserError, match="inside the folder"):
        export(takes / "b", out, "--overwrite")


def write(output, files):
    with output.write(Provenance(options=files), replace=True) as draft:
        for name, text in files.items():
            (draft.path / name).parent.mkdir(exist_ok=True)
            (draft.path / name).write_text(text)


@pytest.mark.parametrize("ending", [SystemExit, KeyboardInterrupt])
def test_a_run_that_ends_at_any_step_of_the_swap_is_accounted_for(tmp_path, monkeypatch, ending):
    """The swap finishes after Ctrl-C. SystemExit stands for a kill, which it cannot answer."""
    old, new = {"a/1": "old", "a/2": "old", "b": "old"}, {"a/1": "new", "c/1": "new"}
    for last in count():
        write(output := OwnedOutput(out := tmp_path / str(last), "test"), old)
        with monkeypatch.context() as patch:
            end_at_step(patch, last, ending)
            try:
                write(output, new)
                break
            except ending:
                pass
        found = {name: text.decode() for name, text in contents(out, hidden=False).items()}
        assert len(set(found.values())) <= 1 and (found in (old, new) or ending is SystemExit)
        assert found in (old, new) or check_output(out).problems
        assert all(found == files for files in (old, new) if output.current(Provenance(options=files)))
        write(output, {"d": "last"})
        assert contents(out).keys() == {"d", ".test-folder.ae2vid.json"}
    assert last > 6


def test_two_runs_do_not_write_one_output(tmp_path):
    with OwnedOutput(tmp_path / "x").write(Provenance()) as first:
        first.path.write_text("first")
        with pytest.raises(UserError, match="Another run"), OwnedOutput(tmp_path / "x").write(Provenance()):
            pass
        with OwnedOutput(tmp_path / "y").write(Provenance()) as other:
            other.path.write_text("other")
    assert contents(tmp_path, hidden=False) == {"x": b"first", "y": b"other"}


def test_the_next_run_clears_up_after_a_killed_one(takes, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / ".unfinished-thoughts").write_text("mine")
    arguments = "reconstruct", takes / "a", "--out", out / "frames", "--fps", "10000"
    with subprocess.Popen([sys.executable, APP, *arguments]) as process:
        until(lambda: process.poll() is not None or list(out.glob(".unfinished-*/draft")))
        process.kill()
    assert process.returncode == (1 if WINDOWS else -signal.SIGKILL) and len(list(out.iterdir())) > 1
    reconstruct(takes / "b", out / "video.mp4")
    assert {path.name for path in out.iterdir()} == {"video.mp4", ".video.mp4.ae2vid.json", ".unfinished-thoughts"}


_LIMITED = """
import resource, sys
from pathlib import Path
from capture_app.export.jobs import Job
from drivers.errors import UserError

take, out = map(Path, sys.argv[1:])
for product in ("h5", "amed", "mp4", "frames"):
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    Job(product).run(take, path := out / f"x{product}{Job(product).suffix}", False, int, str)
    largest = max(file.stat().st_size for file in (path, *path.glob("**/[!.]*.*")) if file.is_file())
    for limit in (500, largest // 2, largest - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            Job(product).run(take, path, True, int, str)
        except UserError as error:
            print(error)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_write_that_fails_in_mid_file_is_an_error_and_loses_nothing(takes, tmp_path):
    result = subprocess.run([sys.executable, "-c", _LIMITED, takes / "a", out := tmp_path / "out"], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"") and result.stdout.count(b"File too large") == 12
    assert not list(out.rglob(".unfinished-*"))
    assert all(is_output(path) and not check_output(path).problems for path in out.glob("x*"))
