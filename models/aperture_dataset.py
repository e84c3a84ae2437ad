"""A PyTorch Dataset for a set that AE2VID Capture published. It needs only NumPy, Pillow and PyTorch.

Each set carries a copy of this file, so it imports nothing of the app.
"""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset


def read_array(path: Path) -> np.ndarray:
    with np.load(path) as archive:
        return archive["arr_0"]


def voxel_grid(events: np.ndarray, height: int, width: int, bins: int = 5) -> torch.Tensor:
    """As AE2VID makes it: the bins run from the first event to the last, and each event goes to the nearest two."""
    grid = np.zeros((bins + 1) * height * width)
    if len(events):
        t, x, y, p = events.astype(np.int64).T
        place = (bins - 1) * (t - t[0]) / max(t[-1] - t[0], 1)
        cell, late = (place.astype(np.int64) * height + y) * width + x, place % 1
        grid += np.bincount(cell, (2 * p - 1) * (1 - late), len(grid))
        grid += np.bincount(cell + height * width, (2 * p - 1) * late, len(grid))
    return torch.from_numpy(grid.reshape(-1, height, width)[:bins].astype(np.float32))


class ApertureDataset(Dataset[dict[str, Any]]):
    """An item is a sequence, or with `window` that many successive frames' events. Windows of one size can be batched.

    | Key | Content |
    |---|---|
    | `keyframes` | 2×H×W, from 0 to 1: before and after the whole sequence. They are reconstructions |
    | `voxels` | K×bins×H×W, one grid for each file of events |
    | `ends_us` | K: when each file ends, from the sequence's start |
    | `first_events` | 2×H×W, with `openings`: µs to each pixel's first ON event, or −1. A trimmed end is all −1 |
    | `drift` | 2×H×W, with `openings`: subtract it from the logarithm of those times. Zero without a calibration |
    | `name`, `scene`, `first_file` | Where the item comes from |

    A whole sequence's voxels take 18 MB a frame at 1280×720. `events` gives the tables themselves.
    """

    def __init__(
        self,
        root: str | PathLike[str],
        split: str | None = None,
        window: int | None = None,
        bins: int = 5,
        openings: bool = False,
    ) -> None:
        if split not in (None, "train", "validation", "test"):
            raise ValueError(f"The split must be train, validation or test, not {split!r}.")
        if bins < 1 or (window is not None and window < 1):
            raise ValueError("The window and the bins must be at least 1.")
        self.root, self.bins, self.openings = Path(root), bins, openings
        listing = json.loads((self.root / "dataset.json").read_bytes())
        self._items = [
            (take, sequence, range(first, min(first + length, sequence["files"])))
            for take in listing["takes"]
            if split in (None, listing["splits"][take["scene"]])
            for sequence in take["sequences"]
            for length in [window or sequence["files"]]
            for first in range(0, max(sequence["files"] - length, 0) + 1, length)  # A short sequence is one window.
        ]

    def __len__(self) -> int:
        return len(self._items)

    def events(self, index: int) -> list[np.ndarray]:
        """An N×4 table of t, x, y and p for each file of an item."""
        _, sequence, files = self._items[index]
        return [read_array(self.root / sequence["path"] / f"events/{file:06d}.npz") for file in files]

    def __getitem__(self, index: int) -> dict[str, Any]:
        take, sequence, files = self._items[index]
        folder, shape = self.root / sequence["path"], (take["height"], take["width"])
        pictures = np.stack([np.asarray(Image.open(folder / f"frames/frame_{end}.png")) for end in (0, 1)])
        ends_us = json.loads((folder / "sequence.json").read_bytes())["file_ends_us"]
        item = {
            "name": folder.name,
            "scene": take["scene"],
            "first_file": files.start,
            "keyframes": torch.from_numpy(pictures) / 255,
            "voxels": torch.stack([voxel_grid(table, *shape, self.bins) for table in self.events(index)]),
            "ends_us": torch.tensor(ends_us[files.start : files.stop]),
        }
        if self.openings:
            item["first_events"] = self._maps(sequence, "first_event.npz", np.full(shape, -1, np.int32))
            item["drift"] = self._maps(sequence, "drift.npz", np.zeros(shape, np.float32))
        return item

    def _maps(self, sequence: dict[str, Any], name: str, blank: np.ndarray) -> torch.Tensor:
        paths = (opening and self.root / opening / name for opening in sequence["openings"])
        return torch.from_numpy(np.stack([read_array(path) if path and path.exists() else blank for path in paths]))
