"""What the formats' decoders share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numba import njit

from drivers.formats.events import EventPacket, Size

TIME_HIGH, EXT_TRIGGER = 8, 10  # In a word's top four bits, in EVT2 and EVT3 alike.
TRUSTED_STEP_US = 1 << 16  # After a longer step, the next time tells whether this one was corrupt.
LOOK_AHEAD = 1 << 16  # Words, for that next time.


@njit(nogil=True, cache=True)
def next_high(words: np.ndarray, start: int, reach: int) -> int:
    """Where the first TIME_HIGH is among `reach` words from `start`. Without one, where the words end."""
    for index in range(start, min(start + reach, len(words))):
        if words[index] >> 8 * words.itemsize - 4 == TIME_HIGH:
            return index
    return len(words)


class Decoder(ABC):
    """Turns bytes into events. The result does not depend on how the bytes are cut into chunks.

    To join a stream in the middle, give a time shortly before that point as `start_us`: the formats store no wrap
    count.
    """

    word: ClassVar[np.dtype]

    def __init__(self, size: Size, start_us: int = -1) -> None:
        self.size, self._clock_us, self._spare = size, start_us, b""

    def feed(self, data: bytes, last: bool = False) -> EventPacket:
        """Decodes a chunk. With `last`, nothing is held back for the next one."""
        data = self._spare + data
        used, packet = self._decode(np.frombuffer(data, self.word, len(data) // self.word.itemsize), last)
        self._spare = data[used * self.word.itemsize :]
        return packet

    @abstractmethod
    def _decode(self, words: np.ndarray, last: bool) -> tuple[int, EventPacket]:
        """Returns how many words it used, and what they held."""

    def _on_sensor(self, packet: EventPacket) -> EventPacket:
        events, size = packet.events, self.size
        if events.x.max(initial=0) < size.width and events.y.max(initial=0) < size.height:
            return packet
        inside = events[(events.x < size.width) & (events.y < size.height)]
        return replace(packet, events=inside, out_of_range=len(events) - len(inside))
