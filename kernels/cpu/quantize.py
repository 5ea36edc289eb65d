"""Cuts and bins. A call owns a range of rows, and keeps its own least and greatest values."""

import numpy as np

from gputree.kernels.columns import cuts as cutting
from gputree.kernels.columns import roughness
from gputree.kernels.columns.values import raw_value
from gputree.kernels.cpu.raw import Raw, read_column
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.instructions import compare, count_ones
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.job import CELLS, Bins

TILE = 256
FAN = 16


@kernel
def choose_cuts(samples: np.ndarray, n_bins: int, cuts: np.ndarray, traits: np.ndarray) -> None:
    size = samples.shape[1]
    for j in range(len(samples)):
        out = at(pointers(cuts), j * CELLS)
        traits[j] = cutting.choose_cuts(at(pointers(samples), j * size), size, n_bins, out, (0, 0))


@kernel
def quantize(
    raw: Raw,
    first_feature: int,
    start: int,
    stop: int,
    all_cuts: np.ndarray,
    grouped: np.ndarray,
    counts: np.ndarray,
    codes: np.ndarray,
    bounds: np.ndarray,
    tile: np.ndarray,
    tile_codes: np.ndarray,
) -> None:
    """`bounds` is (features, CELLS, 2): the maxima of the negated and of the plain values."""
    source, values, stride = pointers(raw), pointers(tile), codes.shape[1]
    pivots, found = at(values, TILE), pointers(tile_codes)
    for first in range(start, stop, TILE):
        size = min(TILE, stop - first)
        counted = at(pointers(counts), first)
        for feature in range(len(all_cuts)):
            read_column(source, first_feature + feature, first, size, values, 1)
            cuts = at(pointers(all_cuts), feature * CELLS)
            out = at(pointers(codes), first * stride + first_feature + feature)
            extremes = at(pointers(bounds), feature * CELLS * 2)
            # Two rounds of sixteen comparisons at once find a bin.
            by_group = grouped[feature] != 0
            for i in range(FAN):
                pivots[i] = cuts[FAN * i + FAN - 1]
            for i in range(size):
                part = FAN * count_ones(compare(pivots, values[i], FAN)[0])
                code = part + count_ones(compare(at(cuts, part), values[i], FAN)[0])
                found[i] = cutting.code_of(code, values[i], by_group)
            for i in range(size):
                value, code = values[i], np.int64(found[i])
                out[i * stride] = code
                if counted[i]:
                    value = value if value == value else 0.0
                    least, most = extremes[2 * code], extremes[2 * code + 1]
                    extremes[2 * code] = -value if -value > least else least
                    extremes[2 * code + 1] = value if value > most else most


@kernel
def find_bounds(
    raw: Raw,
    first_feature: int,
    codes: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    out: np.ndarray,
) -> None:
    """A row that holds each value in `least` and in `most`. `out` is (2, features, bins)."""
    source, (n_features, n_bins) = pointers(raw), least.shape
    for row in range(len(codes)):
        for j in range(n_features):
            code, value = codes[row, first_feature + j], raw_value(source, row, first_feature + j)
            if code < n_bins:
                if value == least[j, code]:
                    out[0, j, code] = row
                if value == most[j, code]:
                    out[1, j, code] = row


@kernel
def look_for_roughness(
    bins: Bins, first: int, stop: int, marked: roughness.Marked, tallies: np.ndarray
) -> None:
    for feature in range(first, stop):
        roughness.look_for_roughness(pointers(bins), feature, pointers(marked), pointers(tallies))
