"""Joins an EVT3 stream in the middle, so that every decoder makes the same of what follows."""

import numpy as np

from drivers.formats.evt3 import ADDR_Y, TIME_HIGH, TIME_LOW


class Joiner:
    """Starts on a time word, and leaves out the few events whose row or time came earlier."""

    def __init__(self) -> None:
        self._needed = [TIME_HIGH, TIME_LOW, ADDR_Y]

    def feed(self, words: np.ndarray) -> np.ndarray:
        kept = []
        while self._needed and len(words):
            kinds = words >> 12
            found = np.flatnonzero(kinds == self._needed[0])
            skipped = int(found[0]) if len(found) else len(words)
            if self._needed[0] != TIME_HIGH:
                kept.append(words[:skipped][np.isin(kinds[:skipped], (TIME_HIGH, TIME_LOW))])
            words = words[skipped:]
            if len(found):
                self._needed.pop(0)
        return np.concatenate([*kept, words]) if kept else words
