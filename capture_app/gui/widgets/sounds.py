"""Short tones, for an operator who is not looking at the screen."""

import logging
import tempfile
import wave
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
from PySide6.QtWidgets import QApplication

Sound = Literal["tick", "start", "good", "bad"]

_RATE = 22_050
_NOTES: dict[Sound, list[tuple[float, float]]] = {  # Hertz and seconds.
    "tick": [(880, 0.08)],
    "start": [(1320, 0.35)],
    "good": [(660, 0.12), (880, 0.12), (1320, 0.2)],
    "bad": [(392, 0.22), (277, 0.22), (392, 0.22), (277, 0.3)],
}


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ae2vid-sounds-")


def write_sound(sound: Sound, path: Path) -> None:
    notes = []
    for hertz, seconds in _NOTES[sound]:
        t = np.arange(0, seconds, 1 / _RATE)
        notes.append(np.sin(2 * np.pi * hertz * t) * np.clip(np.minimum(t, seconds - t) / 0.01, 0, 1))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, _RATE, 0, "NONE", ""))
        file.writeframes((20_000 * np.concatenate(notes)).astype("<i2").tobytes())


def play(sound: Sound) -> None:
    """Does not wait. A system with no player gets its own bell."""
    from playsound3 import playsound  # It looks for the system's players as it is imported.
    from playsound3.playsound3 import PlaysoundException

    try:
        if not (path := Path(_folder().name, f"{sound}.wav")).exists():
            write_sound(sound, path)
        playsound(path, block=False)
    except (OSError, PlaysoundException) as error:
        logging.getLogger(__name__).info("No sound: %s", error)
        QApplication.beep()
