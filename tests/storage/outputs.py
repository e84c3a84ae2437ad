"""What the tests of output share. They go through the command line, as users do."""

import json
import shutil
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import count
from pathlib import Path

import pytest

from capture_app.api import open_take
from capture_app.cli import app
from drivers.formats.checksums import Checksums


def command(*arguments):
    """Returns all that it printed. Errors are raised."""
    with redirect_stdout(StringIO()) as out, redirect_stderr(out):
        app(list(map(str, arguments)), standalone_mode=False)
    return out.getvalue()


def export(source, out, *options, kind="amed"):
    return command("export", source, "--format", kind, "--out", out, "--fps", 5, *options)


def reconstruct(source, out, *options):
    return command("reconstruct", source, "--out", out, "--fps", 5, *options)


def contents(folder, hidden=True):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if hidden or "/." not in f"/{name}"}


def manifest(out):
    return json.loads((out / "manifest.json").read_text("utf-8"))


def put_take(original, place):
    """The copy keeps its old time stamps."""
    shutil.rmtree(place, ignore_errors=True)
    return shutil.copytree(original, place)


def damage_cycle(take, index):
    """Changes one bit in the middle of its motion events."""
    cycle, events = open_take(take).cycles[index], take / "events.raw"
    block = next(one for one in Checksums(events).blocks if one.end_us > (cycle.motion_t_us + cycle.close_t_us) // 2)
    content = bytearray(events.read_bytes())
    content[block.offset + block.size // 4 * 2] ^= 1
    events.write_bytes(content)
    return take


@contextmanager
def full_disk(largest_file):
    """No file can grow beyond that many bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def _cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share) // 2 * 2])


HARMS = {
    "changed bit": lambda take: damage_cycle(take, 0),
    "cut short": lambda take: _cut(take / "events.raw", 0.8),
    "no checksums": lambda take: (take / "events.crc32").unlink(),
    "empty journal": lambda take: _cut(take / "journal.jsonl", 0),
    "no calibration": lambda take: (take / "drift.json").unlink(),
    "no take.json": lambda take: (take / "take.json").unlink(),
}


def end_at_step(monkeypatch, last, ending):
    """Raises `ending` in place of the renaming or removal of that number."""
    steps = count()

    def counted(call):
        def step(*arguments, **options):
            if next(steps) == last:
                raise ending
            return call(*arguments, **options)

        return step

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(Path, name, counted(getattr(Path, name)))
