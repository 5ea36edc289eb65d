"""Cuts and bins. A call owns a range of rows, and keeps its own least and greatest values."""

import numpy as np

from gputree.kernels import cuts as cutting
from gputree.kernels.cpu.compiler import kernel
from gputree.kernels.cpu.instructions import pointers
from gputree.kernels.cpu.raw import Raw, read_column
from gputree.kernels.job import CELLS
from gputree.kernels.portable import at

TILE = 256


@kernel
def choose_cuts(samples: np.ndarray, n_bins: int, cuts: np.ndarray, complete: np.ndarray) -> None:
    size = samples.shape[1]
    for j in range(len(samples)):
        out = at(pointers(cuts), j * CELLS)
        complete[j] = cutting.choose_cuts(at(pointers(samples), j * size), size, n_bins, out)


@kernel
def quantize(
    raw: Raw,
    start: int,
    stop: int,
    all_cuts: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
    bounds: np.ndarray,
    tile: np.ndarray,
) -> None:
    """`bounds` is (features, CELLS, 2): the maxima of the negated and of the plain values."""
    source, values, stride = pointers(raw), pointers(tile), codes.shape[1]
    for first in range(start, stop, TILE):
        size = min(TILE, stop - first)
        counted = at(pointers(counts), first)
        for feature in range(len(all_cuts)):
            read_column(source, feature, first, size, values, 1)
            cuts = at(pointers(all_cuts), feature * CELLS)
            out = at(pointers(codes), first * stride + feature)
            extremes = at(pointers(bounds), feature * CELLS * 2)
            # Four searches side by side hide each one's chain of loads.
            for i in range(0, size, 4):
                a = b = c = d = 0
                for shift in range(8):
                    step = 128 >> shift
                    a = cutting.narrow(cuts, a, step, values[i])
                    b = cutting.narrow(cuts, b, step, values[i + 1])
                    c = cutting.narrow(cuts, c, step, values[i + 2])
                    d = cutting.narrow(cuts, d, step, values[i + 3])
                found = (a, b, c, d)
                for k in range(min(4, size - i)):
                    value = values[i + k]
                    code = cutting.code_of(found[k], value)
                    out[(i + k) * stride] = code
                    if counted[i + k]:
                        least, most = extremes[2 * code], extremes[2 * code + 1]
                        extremes[2 * code] = -value if -value > least else least
                        extremes[2 * code + 1] = value if value > most else most
