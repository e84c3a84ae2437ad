"""What the tests of output share. They go through the command line, as users do."""

import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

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
