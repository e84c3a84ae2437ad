"""The figures that tell whether the preview keeps up."""

import time
from collections import deque

from PySide6.QtWidgets import QStatusBar

from capture_app.acquisition.take_files import RESERVE_BYTES
from capture_app.core.preview.snapshot import Snapshot
from capture_app.gui.widgets.theme import Text
from drivers.formats.events import Size

_SECOND_OF_TICKS = 500
_ANNOUNCE_MS = 6000


def _size(snapshot: Snapshot) -> str:
    """That which is computed."""
    sizes = " and ".join(str(Size(*layer.live.shape[::-1])) for layer in snapshot.layers)
    return f" at {sizes}" + ", CPU-limited" * snapshot.cpu_limited if sizes else ""


class StatusLine(QStatusBar):
    def __init__(self) -> None:
        super().__init__(sizeGripEnabled=False)
        self.figures = {name: Text() for name in ("events", "frames", "delay", "dropped", "disk", "provider")}
        for figure in self.figures.values():
            self.addWidget(figure, stretch=2 if figure is self.figures["frames"] else 1)
        self._drawn: deque[float] = deque(maxlen=240)

    def announce(self, words: str) -> None:
        """In place of the figures, for a few seconds."""
        self.showMessage(words, _ANNOUNCE_MS)

    def frame_drawn(self) -> None:
        self._drawn.append(time.monotonic())

    def refresh(
        self, snapshot: Snapshot, pixels: int, backlog_us: int, free_bytes: int | None, bytes_per_second: float
    ) -> None:
        recent = snapshot.rates[snapshot.rates[:, 0] < snapshot.t_us][-_SECOND_OF_TICKS:, 1:]
        rate = recent.sum() / max(len(recent), 1) * pixels
        since = time.monotonic() - 1
        minutes = max((free_bytes or 0) - RESERVE_BYTES, 0) / bytes_per_second / 60 if bytes_per_second else None
        texts = {
            "events": f"Events {rate / 1e6:.2f} Mev/s"
            + f", {snapshot.triggers:,} trigger edges" * bool(snapshot.triggers),
            "frames": f"Preview {sum(drawn > since for drawn in self._drawn)} frames/s{_size(snapshot)}",
            "delay": f"Delay {(snapshot.delay_us + backlog_us) / 1000:.0f} ms",
            "dropped": f"Preview frames dropped {snapshot.dropped_frames}",
            "disk": "Disk –"
            if free_bytes is None
            else f"Disk {free_bytes / 1e9:.1f} GB" + ("" if minutes is None else f", {minutes:,.0f} min"),
            "provider": f"ONNX on {snapshot.provider}" if snapshot.provider else "ONNX –",
        }
        self.figures["provider"].setToolTip(snapshot.provider_note)
        for name, text in texts.items():
            self.figures[name].show_text(text)
