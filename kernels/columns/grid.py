"""The cells of a fine histogram: a node's own range of values, cut most finely near its ends.

The best split of a signal that wanders often takes a short stretch off one end. So the range is
measured in up to 16,384 *steps*, and a cell is an eighth as wide as its distance from the nearer
end, between 1 step and 128. A step is a power of two, which makes every cell's edge exact.
"""

import math
from typing import NamedTuple

import numpy as np

from gputree.kernels.floats import bits_of, float_of, mul
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import MISSING

_STEP_BITS = 14
_OCTAVES = 7  # over which cells widen
_LAST = MISSING - 1


class Grid(NamedTuple):
    scale: float  # steps in a unit
    first: float  # the step of the least value, counted from zero
    last: float


@portable
def _exponent(value: float) -> int:
    return (bits_of(value) >> 52) - 1023


@portable
def _step_of(value: float, scale: float) -> float:
    """Step k holds the values up to `k / scale`."""
    step = np.float64(math.ceil(mul(value, scale)))
    return 1.0 if step == 0 and value > 0 else step  # where the product underflowed


@portable
def grid_over(low: float, high: float) -> Grid:
    """For finite ends. With no range, every value falls in one cell."""
    if not low < high:
        return Grid(0.0, 0.0, 0.0)
    power = _STEP_BITS - 2 - _exponent(abs(mul(high, 0.5) - mul(low, 0.5)))
    power = min(power, 52 - _exponent(max(abs(low), abs(high))), 1022)  # so that steps stay whole
    scale = float_of((power + 1023) << 52)
    return Grid(scale, _step_of(low, scale), _step_of(high, scale))


@portable
def _cells_before(distance: int) -> int:
    octave = min(max(_exponent(np.float64(distance)) - 3, 0), _OCTAVES)
    return (distance >> octave) + 8 * octave


@portable
def _distance_to(cell: int) -> int:
    """Where a cell starts: the inverse of `_cells_before`."""
    octave = min(max((cell >> 3) - 1, 0), _OCTAVES)
    return (cell - 8 * octave) << octave


@portable
def cell_of(grid: Grid, value: float) -> int:
    """An infinite value joins the nearer end."""
    if value != value:
        return MISSING
    step = grid.first if value < 0 else grid.last
    if abs(value) < np.inf:
        step = min(_step_of(value, grid.scale), grid.last)
    before, after = np.int64(step - grid.first), np.int64(grid.last - step)
    cell = _cells_before(min(before, after))
    return cell if before <= after else _LAST - cell


@portable
def upper_edge(grid: Grid, cell: int) -> float:
    """The greatest value that a cell could hold."""
    n_steps = np.int64(grid.last - grid.first)
    steps = n_steps - _distance_to(_LAST - cell)
    if 2 * cell < _LAST:
        steps = min(_distance_to(cell + 1) - 1, n_steps >> 1)
    return (grid.first + steps) / grid.scale
