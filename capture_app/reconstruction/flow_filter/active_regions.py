"""Finds where something moves. With a still camera, most of the picture need not go through the networks again."""

from collections.abc import Iterator

import cv2
import numpy as np

from capture_app.reconstruction.flow_filter import event_slice
from capture_app.reconstruction.flow_filter.warp import compiled

Box = tuple[slice, slice]  # Rows and columns.

TILE = 32
_SETTLING_US = 400_000  # Trails are cleared after the motion has passed.
WHOLE_EVERY_US = 500_000  # For what is too slow or too faint to be told from noise.
_MIN_PAIRS, _SIGMAS, _DENSE = 3, 5, 0.3
_BOX_COST, _MAX_SHARE = 25, 0.8  # What a box costs beyond its tiles; and boxes must be copied out and back.


def reduced(box: Box, by: int) -> Box:
    rows, columns = (slice(side.start // by, side.stop // by) for side in box)
    return rows, columns


def _rectangles(tiles: np.ndarray) -> Iterator[np.ndarray]:
    yield from cv2.connectedComponentsWithStats(tiles)[2][1:, :4]


def boxes_around(tiles: np.ndarray, shape: tuple[int, ...]) -> list[Box] | None:
    """They leave a margin, and do not overlap. Returns None if the whole picture would cost no more."""
    covered, area = cv2.dilate(tiles.astype(np.uint8), np.ones((3, 3), np.uint8)), -1
    while area != (area := int(covered.sum())):
        for left, top, width, height in _rectangles(covered):
            covered[top : top + height, left : left + width] = 1
    boxes = [
        (
            slice(TILE * top, min(TILE * (top + height), shape[0])),
            slice(TILE * left, min(TILE * (left + width), shape[1])),
        )
        for left, top, width, height in _rectangles(covered)
    ]
    return boxes if area + _BOX_COST * len(boxes) < _MAX_SHARE * tiles.size else None


@compiled
def _signs(records: np.ndarray, unseen: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(records)):
        off, on = event_slice.counts(records[x])
        sign = np.int8(event_slice.polarity(records[x]) * (off + on > 0))
        out[0, x], out[1, x] = sign, sign if sign else unseen[x]


@compiled
def _tally(records: np.ndarray, unseen: np.ndarray, new_unseen: np.ndarray, tallies: np.ndarray) -> None:
    """For the new events and for all unseen ones: by tile, their number, sum, and sum of neighbours' products."""
    height, width = records.shape
    rows, sums = np.zeros((2, 2, width + 1), np.int8), np.zeros((2, 3, width), np.int8)
    for y in range(height):
        _signs(records[y], unseen[y], rows[y % 2])
        for age in range(2):
            row, above, number, total, pairs = (
                rows[y % 2, age],
                rows[1 - y % 2, age],
                sums[age, 0],
                sums[age, 1],
                sums[age, 2],
            )
            for x in range(width):
                number[x] += row[x] * row[x]
                total[x] += row[x]
                pairs[x] += row[x] * (row[x + 1] + above[x])
        kept = new_unseen[y]
        for x in range(width):
            kept[x] = row[x]
        if y % TILE == TILE - 1 or y == height - 1:
            for age, kind in np.ndindex(2, 3):
                for tile in range(tallies.shape[3]):
                    tallies[age, kind, y // TILE, tile] = sums[age, kind, TILE * tile : TILE * (tile + 1)].sum()
            sums[:] = 0


class ActiveRegions:
    """Noise fires pixels singly, and motion fires neighbours alike."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._unseen, self._new_unseen = np.zeros((2, *shape), np.int8)  # Polarities that no step has been shown.
        self._tallies = np.zeros((2, 3, *(-(-side // TILE) for side in shape)), np.float32)
        self._moved_us = np.full(self._tallies.shape[2:], -np.inf)
        self._whole_us = 0

    def find(self, records: np.ndarray, elapsed_us: int) -> list[Box] | None:
        """`elapsed_us` counts from the keyframe. None stands for the whole picture."""
        _tally(records, self._unseen, self._new_unseen, self._tallies)
        number, total, pairs = self._tallies.swapaxes(0, 1)
        alike, chance = pairs - 2 * total**2 / TILE**2, 2**0.5 * number / TILE
        self._moved_us[((alike > _MIN_PAIRS + _SIGMAS * chance) | (number > _DENSE * TILE**2)).any(axis=0)] = elapsed_us
        if elapsed_us >= self._whole_us + WHOLE_EVERY_US:
            return None
        return boxes_around(self._moved_us > elapsed_us - _SETTLING_US, records.shape)

    def commit(self, boxes: list[Box] | None, elapsed_us: int) -> None:
        self._unseen, self._new_unseen = self._new_unseen, self._unseen
        for box in [np.s_[:, :]] if boxes is None else boxes:
            self._unseen[box] = 0
        if boxes is None:
            self._whole_us = elapsed_us
