"""python -m benchmarks.speed [window] [files] [rig] [features]

Without a part, it prints the table of targets: the first three. The window's part needs a display of 1920×1080. The
features need one too, and Linux, with 5 GB in /dev/shm.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.table import Table

from benchmarks.speed import features, targets
from capture_app.core.warm_up import warm_up

_TARGETS = {"window": targets.window_rows, "files": targets.file_rows, "rig": targets.rig_rows}


def main(*parts: str) -> None:
    known = _TARGETS | {"features": features.rows}
    if unknown := set(parts) - known.keys():
        sys.exit(f"There is no part {', '.join(unknown)}. Give any of: {', '.join(known)}.")
    warm_up(print)
    table = Table("What", "Target", "Measured", show_lines=True)
    for name in parts or _TARGETS:
        with TemporaryDirectory() as scratch:
            for row in known[name](Path(scratch)):
                print(*row, sep=" | ", file=sys.stderr)
                table.add_row(*row)
    table.caption = f"Three figures are for {', '.join(targets.SCENES)}. A semicolon parts two windows."
    Console(width=160).print(table)


main(*sys.argv[1:])
