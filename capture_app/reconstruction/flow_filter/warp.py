"""Moves a picture along its optical flow, frame after frame, with little loss of sharpness."""

from typing import Any

import cv2
import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

BLOCK = 4  # Pixels a side that share one displacement.
_TAPS = BLOCK + 3
_STILL = np.float32(0.02)  # In pixels.
_HALF, _ONE, _TWO, _THREE = np.float32(0.5), np.float32(1), np.float32(2), np.float32(3)
compiled = njit(nogil=True, cache=True, fastmath=True, error_model="numpy")


def by_block(flow: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Enlarges a coarser flow to what `warp` takes for a picture of this shape."""
    return np.array([cv2.resize(part, (shape[1] // BLOCK, shape[0] // BLOCK)) for part in flow])


def _vector_code(_: Any, source: Any, at: Any, stride: Any, weights: Any, target: Any, to: Any) -> Any:
    """Sets a block's row at `to` to the weighted sum of the rows at `at`, `at + stride` and so on.

    It is written in vector instructions, since numba makes none of so short a loop.
    """

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), BLOCK)

        def row(argument: int, index: ir.Value) -> ir.Value:
            data = context.make_array(signature.args[argument])(context, builder, given[argument]).data
            return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())

        total, index = vector(None), given[1]
        for tap in range(len(weights)):
            weight = vector(None)
            for lane in range(BLOCK):
                weight = builder.insert_element(weight, builder.extract_value(given[3], tap), ir.IntType(32)(lane))
            total = builder.fadd(total, builder.fmul(weight, builder.load(row(0, index), align=4)))
            index = builder.add(index, given[2])
        builder.store(total, row(4, given[5]), align=4)

    return types.void(source, types.intp, types.intp, weights, target, types.intp), generate


_weigh_rows: Any = intrinsic(_vector_code)


@compiled
def _catmull_rom(share: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Unlike OpenCV's cubic, it amplifies no frequency, so it may be applied again and again."""
    rest = _ONE - share
    first, last = -_HALF * share * rest * rest, -_HALF * share * share * rest
    second = _ONE + share * share * ((_THREE * share - _THREE - _TWO) * _HALF)
    return first, second, _ONE - first - second - last, last


@compiled
def warp(source: np.ndarray, flow: np.ndarray, target: np.ndarray, top: int, bottom: int) -> None:
    """Fills `target` with these rows. `flow` holds, for each block, the x and y by which its source lies off."""
    height, width = source.shape
    across, patch = np.empty(_TAPS * BLOCK, np.float32), np.empty((_TAPS, _TAPS), np.float32)
    for y in range(top, bottom, BLOCK):
        flow_x, flow_y = flow[0, y // BLOCK], flow[1, y // BLOCK]
        for block in range(width // BLOCK):
            x, dx, dy = BLOCK * block, flow_x[block], flow_y[block]
            to = (y - top) * width + x
            if abs(dx) + abs(dy) < _STILL:
                for row in range(BLOCK):
                    _weigh_rows(source, (y + row) * width + x, 0, (_ONE,), target, to + row * width)
                continue
            left, up = x + int(np.floor(dx)) - 1, y + int(np.floor(dy)) - 1
            weights = _catmull_rom(dx - np.floor(dx))
            if 0 <= left <= width - _TAPS and 0 <= up <= height - _TAPS:
                for row in range(_TAPS):
                    _weigh_rows(source, (up + row) * width + left, 1, weights, across, row * BLOCK)
            else:
                for row in range(_TAPS):
                    for column in range(_TAPS):
                        inside = min(max(up + row, 0), height - 1), min(max(left + column, 0), width - 1)
                        patch[row, column] = source[inside]
                    _weigh_rows(patch, row * _TAPS, 1, weights, across, row * BLOCK)
            weights = _catmull_rom(dy - np.floor(dy))
            for row in range(BLOCK):
                _weigh_rows(across, row * BLOCK, BLOCK, weights, target, to + row * width)
