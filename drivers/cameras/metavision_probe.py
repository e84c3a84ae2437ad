"""A script that tries Metavision's bindings under whichever Python 3 runs it. It needs only the standard library."""

import contextlib
import importlib.util
import os
import sys
from pathlib import Path

FOUND, WORKS, FAILS = "probe: found", "probe: works", "probe: fails: "


def _failure() -> str:
    try:
        import metavision_hal

        metavision_hal.DeviceDiscovery.open  # noqa: B018  An empty folder of that name imports too.
    except Exception as error:
        return " ".join(f"{type(error).__name__}: {error}".split())
    return ""


def main() -> None:
    if importlib.util.find_spec("metavision_hal"):
        print(FOUND, flush=True)  # Bindings for another Python may crash it.
        failure = _failure()
        print("\n" + (FAILS + failure if failure else WORKS), flush=True)
        os._exit(0)  # Whether they unload cleanly does not matter.
    for folder in sys.path:
        with contextlib.suppress(OSError):
            for path in Path(folder).glob("metavision_hal.*"):
                print(f"{FOUND}\n{FAILS}{path} is built for another Python")


if __name__ == "__main__":
    main()
