"""python -m benchmarks.speed [files] [window] [features]

The window's part needs a display, Linux, and 5 GB in /dev/shm.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table

from benchmarks.speed import features, files
from benchmarks.speed.clips import Row, cycle, timed
from benchmarks.speed.window import FLOOD
from capture_app.core.warm_up import warm_up

_UNTIL_SHOWN = """
import os, PySide6.QtWidgets as qt, capture_app.cli
qt.QApplication.exec = lambda app: app.processEvents() or print(flush=True)
capture_app.cli.main()
"""


def _watch(scene: str) -> dict[str, float]:
    with TemporaryDirectory(dir="/dev/shm" if scene == FLOOD else None) as folder:  # Faster than any disk.
        return json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.speed.window", scene, folder]))


def window_rows(_: Path) -> Iterator[Row]:
    for scene in ("sparse", "objects", "panning"):
        cycle(scene)
        words = (
            "{frames_per_second:.1f}/s; {delay_ms:.0f} ms; {keyframe_ms:.0f} ms (worst {worst_ms:.0f}); "
            "{stall_ms:.0f} ms; {gigabytes:.2f} GB"
        )
        title = f"Window, {scene}: frames; delay; keyframe; stall; memory"
        yield title, "30/s; 100 ms; 300 ms; 100 ms; 1 GB", words.format(**_watch(scene))
    flood = _watch(FLOOD)
    yield (
        "Recorder",
        "400 MB/s",
        f"{flood['megabytes_per_second']:.0f} MB/s, {'WITH LOSS' if flood['lost'] else 'nothing lost'}",
    )
    yield "Commands under that load", "5 ms; no drift", "{late_ms:.1f} ms; {drift_ms:+.2f} ms".format(**flood)
    with subprocess.Popen([sys.executable, "-c", _UNTIL_SHOWN], stdout=subprocess.PIPE) as window:
        assert window.stdout is not None
        yield "Start to the window", "3 s", f"{timed(window.stdout.readline):.1f} s"


def main(*parts: str) -> None:
    warm_up(print)
    table = Table("What", "Target", "Measured")
    for name, rows in (("files", files.rows), ("window", window_rows), ("features", features.rows)):
        if name in parts or not parts:
            with TemporaryDirectory() as scratch:
                for row in rows(Path(scratch)):
                    print(*row, sep=" | ", file=sys.stderr)
                    table.add_row(*row)
    Console(width=140).print(table)


main(*sys.argv[1:])
