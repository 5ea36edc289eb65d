"""Cuts and bins. A warp takes one feature's sample; a thread bins one cell."""

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns import cuts as cutting
from gputree.kernels.columns import roughness
from gputree.kernels.columns.roughness import TALLIES
from gputree.kernels.columns.values import raw_value
from gputree.kernels.cuda.launch import Kernel
from gputree.kernels.cuda.transfer import Matrix
from gputree.kernels.cuda.warp import thread_number
from gputree.kernels.floats import bits_of, from_ordinal, ordinal
from gputree.kernels.jit.cuda import atomic_max, cuda, pointer_to
from gputree.kernels.jit.pointers import at
from gputree.kernels.job import CELLS, Bins
from gputree.kernels.table import Array

TILE_FEATURES = 8  # a 32-byte sector of a float32 row
TILE_ROWS = 1024
THREADS = 256


@Kernel
def gather(raw: Matrix, rows: Array, n_rows: int, first: int, n_features: int, out: Array) -> None:
    cell = thread_number()
    if cell < n_rows * n_features:
        out[cell] = raw_value(raw, rows[cell % n_rows], first + cell // n_rows)


@Kernel
def choose_cuts(samples: Array, size: int, n_bins: int, cuts: Array, traits: Array) -> None:
    j = np.int64(cuda.blockIdx.x)
    found = cutting.choose_cuts(at(samples, j * size), size, n_bins, at(cuts, j * CELLS), (0, 0))
    if team.lane() == 0:
        traits[j] = found


@Kernel
def quantize(
    raw: Matrix,
    first_feature: int,
    n_features: int,
    cuts: Array,
    grouped: Array,
    counts: Array,
    codes: Array,
    stride: int,
    bounds: Array,
) -> None:
    """A block owns a tile. `bounds` holds ordinals, as float maxima would need a loop."""
    across = (n_features + TILE_FEATURES - 1) // TILE_FEATURES
    tile, thread = cuda.blockIdx.x, cuda.threadIdx.x
    feature = tile % across * TILE_FEATURES + thread % TILE_FEATURES
    if feature >= n_features:
        return
    first = tile // across * TILE_ROWS
    stop = min(first + TILE_ROWS, raw.n_rows)
    for row in range(first + thread // TILE_FEATURES, stop, THREADS // TILE_FEATURES):
        value, code = raw_value(raw, row, first_feature + feature), 0
        for shift in range(8):
            step = 128 >> shift
            code += step if cuts[feature * CELLS + code + step - 1] < value else 0
        code = cutting.code_of(code, value, grouped[feature] != 0)
        codes[row * stride + first_feature + feature] = code
        if counts[row]:
            value = value if value == value else 0.0
            extremes = at(bounds, 2 * (feature * CELLS + code))
            # A plain read may be stale, but maxima only rise, and it spares most of the atomics.
            if ordinal(-value) > extremes[0]:
                atomic_max(extremes, ordinal(-value))
            if ordinal(value) > extremes[1]:
                atomic_max(at(extremes, 1), ordinal(value))


@Kernel
def to_floats(ordinals: Array, size: int) -> None:
    if thread_number() < size:
        ordinals[thread_number()] = bits_of(from_ordinal(ordinals[thread_number()]))


@Kernel
def look_for_roughness(bins: Bins, marked: roughness.Marked) -> None:
    tallies = pointer_to(cuda.shared.array(TALLIES, np.int64), np.int64)
    roughness.look_for_roughness(bins, np.int64(cuda.blockIdx.x), marked, tallies)
