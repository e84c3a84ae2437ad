"""Times the commands, and the peers that read and reconstruct files."""

import os
import subprocess
import sys
import time
from pathlib import Path

import evt3
import numpy as np
import psutil
import torch

from benchmarks.speed.clips import SIZE, Row, timed
from capture_app.analysis.recording_index import RecordingIndex
from capture_app.reconstruction.ae2vid.voxels import BINS, voxel_grid
from capture_app.storage.source import Source
from drivers.formats.events import Events
from drivers.formats.files import EventFile


def _peer_decode(path: Path) -> None:
    decoder = evt3.Decoder()
    with path.open("rb") as file:
        file.seek(-EventFile(path).data_bytes, os.SEEK_END)
        while chunk := file.read(1 << 17):  # Its fastest way.
            decoder.feed(chunk)


def against_evt3(path: Path) -> float:
    """How many times as fast the phases are found as that library decodes."""
    ours, theirs = timed(lambda: RecordingIndex(Source(path)).run(), 5), timed(lambda: _peer_decode(path), 5)
    return theirs / ours


def voxels(path: Path) -> Row:
    opening = Events.join(
        [b.events.split(300_000)[1].split(430_000)[0] for b in Source(path).packets() if b.until_us < 5e5]
    )
    t, x, y, p = (torch.from_numpy(column.astype(np.int64)) for column in opening.columns)

    def with_torch() -> torch.Tensor:
        place = (t - t[0]).float() * ((BINS - 1) / float(t[-1] - t[0]))
        lower, sign = place.long().clamp(max=BINS - 2), 2.0 * p - 1
        cell, upper = (lower * SIZE.height + y) * SIZE.width + x, sign * (place - lower)
        return (
            torch.zeros(BINS * SIZE.pixels).index_add_(0, cell, sign - upper).index_add_(0, cell + SIZE.pixels, upper)
        )

    np.testing.assert_allclose(voxel_grid([opening], SIZE.shape).ravel(), with_torch(), atol=1e-3)
    ours, theirs = timed(lambda: voxel_grid([opening], SIZE.shape), 5), timed(with_torch, 5)
    return "Voxel grid", "3× index_add_", f"{theirs / ours:.1f}× ({len(opening) / ours / 1e6:.0f} Mev/s)"


def pie_net_seconds() -> float | None:
    try:
        from pie_net import load_model
    except ImportError:
        return None
    network, grid = load_model(pretrained=True, device="cpu").eval(), torch.randn(1, BINS, *SIZE.shape)
    with torch.no_grad():
        return timed(lambda: network(grid), 3)


def run_command(*arguments: object) -> tuple[float, float]:
    """Returns a command's seconds and its most gigabytes."""
    started, most = time.perf_counter(), 0
    with psutil.Popen(
        [sys.executable, "-m", "capture_app", *map(str, arguments)],
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""},  # An installed app has its bytecode.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        while process.poll() is None:
            most = max(most, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, most / 1e9
