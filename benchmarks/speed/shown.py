"""Scores what the window showed during a take, beside `live` made from that take afterwards."""

from pathlib import Path

import cv2
import numpy as np

from benchmarks.speed.clips import HIGH_US, SIZE, scene_of
from benchmarks.speed.replay_camera import PLAYED
from capture_app.schema.take import METADATA, Take
from drivers.sim.scene import GAMMA


def keep(folder: Path, t_us: int, picture: np.ndarray | None) -> None:
    np.save(folder / f"shown_{t_us}.npy", np.asarray(picture))


def _drawn(picture: np.ndarray, pane: tuple[int, int]) -> np.ndarray:
    """As the window draws it: interpolated, with each pixel where it lies on the sensor."""
    scale, shift = np.divide(pane, picture.shape[::-1]), (np.divide(pane, SIZE) - 1) / 2
    return cv2.warpAffine(picture, np.column_stack([np.diag(scale), shift]), pane, borderMode=cv2.BORDER_REPLICATE)


def _psnr(pictures: np.ndarray, truth: np.ndarray) -> float:
    """After one tone curve for all."""
    ranks = np.linspace(0, 1, 65)
    toned = np.interp(np.arange(256), np.quantile(pictures[::3], ranks), np.quantile(truth[::3], ranks))
    return float(-10 * np.log10(np.mean((toned[pictures] - truth) ** 2)))


def scores(scene_name: str, folder: Path, pane_width: int) -> dict[str, float]:
    """Both are PSNRs at the pane's size."""
    from capture_app.api import open_take  # Not in the capture process.

    (take,) = (path.parent for path in folder.glob(f"*/{METADATA}"))
    offset_us, played = Take.of(take).clock_offset_us, list(map(int, (folder / PLAYED).read_text().split()))
    pane, scene = (pane_width, pane_width * SIZE.height // SIZE.width), scene_of(scene_name)
    times = [int(path.stem.removeprefix("shown_")) - offset_us for path in folder.glob("shown_*.npy")]
    rows = []
    for frame in open_take(take).frames(mode="live", at=times):
        part, rest_us = divmod(t_us := frame.t_us + offset_us, HIGH_US)
        truth = np.minimum(scene.render((played[part] * HIGH_US + rest_us) / 1e6), 1) ** (1 / GAMMA)
        window = _drawn(np.load(folder / f"shown_{t_us}.npy"), pane)
        rows.append([window, *(cv2.resize(one, pane, interpolation=cv2.INTER_AREA) for one in (frame.picture, truth))])
    window, live, truth = map(np.array, zip(*rows, strict=True))
    return {"window_db": _psnr(window, truth), "live_db": _psnr(live, truth)}
