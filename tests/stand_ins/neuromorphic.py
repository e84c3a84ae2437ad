"""Stands in for the device that `neuromorphic_drivers.open` returns. The real discovery never runs in a test."""

from types import SimpleNamespace

import neuromorphic_drivers as nd

from drivers.cameras.base import BIAS_RANGES


class Device:
    def __init__(self, data, configuration):
        self.data, self.configuration = data, configuration
        self.position = 0
        self.unplug_after = float("inf")
        self.lose = {}  # Bytes to drop, by the position that they come after.

    def __iter__(self):
        return self

    def __next__(self):
        if self.position >= self.unplug_after:
            raise RuntimeError("No such device")
        start, self.position = self.position, self.position + 4096
        data, overflows = self.data[start : self.position], []
        for position, count in self.lose.items():
            if start <= position < start + 4096:
                overflows, self.position = [position - start], self.position + count
                data = self.data[start:position] + self.data[position + count : self.position]
        ring = SimpleNamespace(overflow_indices=overflows) if data else None
        return SimpleNamespace(ring=ring), data or None

    def backlog(self):
        return max(len(self.data) - self.position, 0)

    def serial(self):
        return "00050000"

    def connection(self):
        return nd.Connection.USB_SUPER

    def biases_bounds(self):
        evk4 = nd.prophesee_evk4
        return evk4.BiasesBounds(**{name[5:]: evk4.Bounds(*limits) for name, limits in BIAS_RANGES.items()})

    def update_configuration(self, configuration):
        self.configuration = configuration

    def temperature_celsius(self):
        return 41.0

    def close(self):
        pass
