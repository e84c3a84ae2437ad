"""The built-in kind of mixer. It weighs the two passes by their forecast errors, and a network corrects that."""

from collections.abc import Mapping

import numpy as np

from capture_app.reconstruction.bidirectional import PICTURES
from capture_app.reconstruction.flow_filter.active_regions import TILE, boxes_around, reduced
from capture_app.reconstruction.flow_filter.bands import Bands
from capture_app.reconstruction.flow_filter.inputs import HALF, ONE, QUARTER, ZERO, halve, roughness
from capture_app.reconstruction.flow_filter.lucas_kanade import slopes
from capture_app.reconstruction.flow_filter.quantised import decode_row, encode, sigmoid
from capture_app.reconstruction.flow_filter.update import add_terms
from capture_app.reconstruction.flow_filter.warp import compiled
from capture_app.reconstruction.frame import to_grey
from capture_app.reconstruction.pass_start import pad
from capture_app.reconstruction.runtime.networks import Networks

# Of each pass: its forecast of its own error, and how busy the pixel has been.
UNCERTAINTY = ("error", "activity")
CHANNELS = (*PICTURES, *(f"{direction}_{name}" for direction in PICTURES[:2] for name in UNCERTAINTY))
# Added to the weighted mean, each with a gain. The pictures are in display values.
_TERMS = {"difference": 0.15, "to_first": 0.15, "to_last": 0.15, "one": 0.01}
_TERMS |= {"forward_curvature": 0.3, "backward_curvature": 0.3, "slope_x": 0.15, "slope_y": 0.15}
GAINS = np.array(list(_TERMS.values()), np.float32)
# What the network is shown, at half the size: the mean and the first three terms, their roughness, and UNCERTAINTY.
_MIDDLES = np.array([0.4, *[0] * 7, 0.45, 0.6, 0.45, 0.6], np.float32)
_INPUT_GAINS = np.array([2, 12, 8, 8, 12, 20, 20, 20, 5, 3, 5, 3], np.float32)
INPUTS = len(_MIDDLES)
_BY_ERRORS, _PER_GREY = np.float32(9), np.float32(1 / 255)


@compiled
def _mean_and_terms(y: int, pictures: np.ndarray, uncertainty: np.ndarray, rows: np.ndarray) -> None:
    """Fills `rows` with the mean and the first three terms."""
    forward, backward, first, last = pictures[0, y], pictures[1, y], pictures[2, y], pictures[3, y]
    mean, difference, to_first, to_last = rows[0], rows[1], rows[2], rows[3]
    forward_error, backward_error = uncertainty[0, y // 2], uncertainty[2, y // 2]
    for x in range(len(forward_error)):
        lead = _PER_GREY * (np.float32(forward_error[x]) - np.float32(backward_error[x]))
        mean[2 * x] = mean[2 * x + 1] = sigmoid(_BY_ERRORS * lead)
    for x in range(len(forward)):
        difference[x] = _PER_GREY * (np.float32(backward[x]) - np.float32(forward[x]))
        mean[x] = _PER_GREY * np.float32(forward[x]) + mean[x] * difference[x]
    for x in range(len(forward)):
        to_first[x], to_last[x] = _PER_GREY * np.float32(first[x]) - mean[x], _PER_GREY * np.float32(last[x]) - mean[x]


@compiled
def mixer_inputs(
    pictures: np.ndarray, uncertainty: np.ndarray, results: tuple[np.ndarray, np.ndarray], top: int, bottom: int
) -> None:
    """Fills these rows of the `results`: the weighted mean, and the network's inputs."""
    (mean, inputs), width = results, pictures.shape[2]
    rows, sums, halves = (
        np.empty((2, 4, width), np.float32),
        np.empty(width, np.float32),
        np.empty((INPUTS, width // 2), np.float32),
    )
    for y in range(top, bottom):
        _mean_and_terms(y, pictures, uncertainty, rows[y % 2])
        own, kept = rows[y % 2, 0], mean[y]
        for x in range(width):
            kept[x] = own[x]
        if y % 2:
            for index in range(4):
                upper, lower, codes, share = (
                    rows[0, index],
                    rows[1, index],
                    uncertainty[index, y // 2],
                    halves[8 + index],
                )
                for x in range(width):
                    sums[x] = upper[x] + lower[x]
                halve(sums, halves[index])
                roughness(upper, lower, halves[4 + index])
                for x in range(width // 2):
                    share[x] = _PER_GREY * np.float32(codes[x])
            for index in range(INPUTS):
                encode(halves[index], _MIDDLES[index], _INPUT_GAINS[index], inputs[index, y // 2])


@compiled
def mixer_terms(y: int, pictures: np.ndarray, uncertainty: np.ndarray, mean: np.ndarray, rows: np.ndarray) -> None:
    """Fills `rows` with the mean and all the terms."""
    height, width = mean.shape
    _mean_and_terms(y, pictures, uncertainty, rows)
    rows[4] = ONE
    for which in range(2):
        picture, curvature = pictures[which], rows[5 + which]
        above, row, below = picture[max(y - 1, 0)], picture[y], picture[min(y + 1, height - 1)]
        curvature[0] = curvature[width - 1] = 0
        for x in range(width - 2):
            around = np.float32(above[x + 1]) + np.float32(below[x + 1]) + np.float32(row[x]) + np.float32(row[x + 2])
            curvature[x + 1] = _PER_GREY * (QUARTER * around - np.float32(row[x + 1]))
    slopes(mean, y, rows[7], rows[8])


@compiled
def _apply(
    maps: np.ndarray,
    pictures: np.ndarray,
    uncertainty: np.ndarray,
    mean: np.ndarray,
    out: np.ndarray,
    top: int,
    bottom: int,
) -> None:
    width = mean.shape[1]
    rows, weights = np.empty((1 + len(GAINS), width), np.float32), np.empty((len(GAINS), width // 2), np.float32)
    mixed = np.empty(width, np.float32)
    for y in range(top, bottom):
        if y % 2 == 0:
            decode_row(maps, y // 2, weights)
            for index in range(len(GAINS)):
                row, gain = weights[index], GAINS[index]
                for x in range(len(row)):
                    row[x] *= gain
        mixer_terms(y, pictures, uncertainty, mean, rows)
        add_terms(rows[0], weights, rows[1:], 0, len(GAINS), mixed)
        grey = out[y]
        for x in range(width):
            grey[x] = np.int32(np.float32(255) * min(max(mixed[x], ZERO), ONE) + HALF)


class WeightedMixer:
    """Holds the CHANNELS in 8 bits, and mixes again only where they have changed."""

    def __init__(self, networks: Networks, shape: tuple[int, ...]) -> None:
        self._networks, self._bands, self._inside = networks, Bands(networks.threads), np.s_[: shape[0], : shape[1]]
        self._mixed = pad(np.zeros(shape, np.uint8), networks.manifest.mix_multiple)
        height, width = self._mixed.shape
        self._pictures, self._uncertainty = (
            np.zeros((4, height, width), np.uint8),
            np.zeros((4, height // 2, width // 2), np.uint8),
        )
        self._channels = dict(zip(CHANNELS, (*self._pictures, *self._uncertainty), strict=True))
        self._changed = pad(np.ones_like(self._mixed), TILE)

    def set(self, channels: Mapping[str, np.ndarray]) -> None:
        for name in channels.keys() & self._channels.keys():
            new, old = to_grey(channels[name]), self._channels[name]
            if name in PICTURES:
                new = pad(new, self._networks.manifest.mix_multiple)
                self._changed[: len(new), : new.shape[1]] |= new ^ old
            old[:] = new

    def run(self) -> np.ndarray:
        rows = self._changed.reshape(-1, TILE, self._changed.shape[1]).max(axis=1)
        boxes = boxes_around(rows.reshape(len(rows), -1, TILE).any(axis=2), self._mixed.shape)
        self._changed[:], self._mixed = 0, self._mixed.copy()
        for box in [np.s_[0 : len(self._mixed), 0 : self._mixed.shape[1]]] if boxes is None else boxes:
            self._mixed[box] = self._mix(self._pictures[:, *box].copy(), self._uncertainty[:, *reduced(box, 2)].copy())
        return np.ascontiguousarray(self._mixed[self._inside])

    def _mix(self, pictures: np.ndarray, uncertainty: np.ndarray) -> np.ndarray:
        shape = pictures.shape[1:]
        mean, inputs, mixed = (
            np.empty(shape, np.float32),
            np.empty((INPUTS, *uncertainty.shape[1:]), np.uint8),
            np.empty(shape, np.uint8),
        )
        self._bands.run(shape, lambda *rows: mixer_inputs(pictures, uncertainty, (mean, inputs), *rows))
        (maps,) = self._networks.run("mix", inputs)
        self._bands.run(shape, lambda *rows: _apply(maps, pictures, uncertainty, mean, mixed, *rows))
        return mixed
