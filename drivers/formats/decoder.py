"""What the formats' decoders share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from drivers.formats.events import EventPacket, Size


class Decoder(ABC):
    """Turns bytes into events. The result does not depend on how the bytes are cut into chunks.

    To join a stream in the middle, give a time shortly before that point as `start_us`: the formats store no wrap
    count.
    """

    word: ClassVar[np.dtype]

    def __init__(self, size: Size, start_us: int = -1) -> None:
        self.size = size
        self._spare = b""
        self._state = self._initial_state(start_us)

    def feed(self, data: bytes, last: bool = False) -> EventPacket:
        """Decodes a chunk. With `last`, nothing is held back for the next one."""
        data = self._spare + data
        used, packet = self._decode(np.frombuffer(data, self.word, len(data) // self.word.itemsize), last)
        self._spare = data[used * self.word.itemsize :]
        return packet

    @abstractmethod
    def _initial_state(self, start_us: int) -> np.ndarray: ...

    @abstractmethod
    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        """Returns how many words it used, and what they held."""
