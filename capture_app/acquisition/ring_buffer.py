"""Hands the stream to the preview through shared memory. The writer never waits: a slow reader is overrun."""

import shutil
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

CAPACITY = 64 << 20

# The writer claims bytes before it copies them and publishes them after, so a reader can tell a torn read.
_CLAIMED, _WRITTEN, _TIME, _CAPACITY = range(4)

_HEADER = 4 * 8
_BACKING = Path("/dev/shm")


class RingBuffer:
    """One writer and one reader. The side that creates it also removes it."""

    def __init__(self, name: str | None = None, capacity: int = CAPACITY) -> None:
        self._owner = name is None
        if self._owner and _BACKING.is_dir():  # Writing beyond a container's small allowance would kill the recorder.
            capacity = min(capacity, shutil.disk_usage(_BACKING).free // 8 * 2)
        self._memory = SharedMemory(name, create=self._owner, size=_HEADER + capacity)
        assert self._memory.buf is not None
        self._counters = self._memory.buf[:_HEADER].cast("q")
        if self._owner:
            self._counters[_TIME], self._counters[_CAPACITY] = -1, capacity
        self.name, self.capacity = self._memory.name, self._counters[_CAPACITY]
        self._data = self._memory.buf[_HEADER : _HEADER + self.capacity]
        self._position = 0

    @property
    def head_us(self) -> int:
        """The sensor's time at the newest byte."""
        return self._counters[_TIME]

    def write(self, data: bytes | memoryview, t_us: int) -> None:
        end = self._counters[_CLAIMED] = self._counters[_WRITTEN] + len(data)
        kept = memoryview(data)[-self.capacity :]
        first, second = self._spans(end - len(kept), len(kept))
        first[:], second[:] = kept[: len(first)], kept[len(first) :]
        self._counters[_WRITTEN] = end
        self._counters[_TIME] = t_us

    def read(self, limit: int) -> bytes | None:
        """Returns None once the reader has been overrun; then it must `skip`."""
        count = min(self._counters[_WRITTEN] - self._position, limit, self.capacity)
        data = b"".join(self._spans(self._position, count))
        if self._counters[_CLAIMED] - self._position > self.capacity:
            return None
        self._position += count
        return data

    def skip(self) -> int:
        """Drops everything unread. Returns a sensor time shortly before what comes next."""
        t_us = self.head_us
        self._position = self._counters[_WRITTEN]
        return t_us

    def close(self) -> None:
        self._counters.release()
        self._data.release()
        self._memory.close()
        if self._owner:
            self._memory.unlink()

    def _spans(self, position: int, count: int) -> tuple[memoryview, memoryview]:
        start = position % self.capacity
        return self._data[start : start + count], self._data[: max(start + count - self.capacity, 0)]
