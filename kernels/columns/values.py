"""A row's bin and raw value. Only this file and `sparse` know how tables are laid out."""

import numpy as np

from gputree.kernels.floats import ordinal
from gputree.kernels.jit.kinds import is_integer
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import by_layout, per_backend, portable, portable_call
from gputree.kernels.job import GROUPED, MANY_LEVELS, Bins
from gputree.kernels.table import Array

NO_VALUE = 2**63 - 1  # the ordinal of a missing value


@per_backend
def raw_value(raw: object, row: int, feature: int) -> float:
    """A value of the raw table; never -0.0."""


@portable
@by_layout
def row_start(bins: Bins, row: int) -> int:
    """Where a row's codes are, for `codes_at`: a loop over features need find that only once."""
    return row * bins.stride


@portable
@by_layout
def codes_at(bins: Bins, start: int) -> Array:
    """A row's bins; by feature, if the table is dense."""
    return at(bins.codes, start)


@portable
@by_layout
def code_at(bins: Bins, row: int, feature: int) -> int:
    return np.int64(bins.codes[row * bins.stride + feature])


@portable
@by_layout
def code_among(bins: Bins, codes: Array, row: int, feature: int) -> int:
    """`code_at`, given the row's `codes_at`."""
    return np.int64(codes[feature])


@portable
def is_grouped(bins: Bins, feature: int) -> bool:
    return bins.set_words > 0 and (
        bins.kinds[feature] == GROUPED or bins.kinds[feature] == MANY_LEVELS
    )


@portable_call
def _first_in_bin(bins: Bins, feature: int, code: int, row: int) -> float:
    """The value of the first such row from `row` on; see `growth.bounds`."""
    while row < bins.raw.n_rows and code_at(bins, row, feature) != code:
        row += 1
    return raw_value(bins.raw, row, feature) if row < bins.raw.n_rows else np.nan


@portable
@by_layout
def bounds_of(bins: Bins, feature: int, code: int) -> tuple[float, float]:
    """The least and the greatest value in a bin."""
    place = feature * bins.width + (code & (bins.width - 1))
    low, high = bins.low[place], bins.high[place]
    if not is_integer(low):
        return np.float64(low), np.float64(high)
    least = _first_in_bin(bins, feature, code, np.int64(low))
    return least, least if high == low else _first_in_bin(bins, feature, code, np.int64(high))


@portable
def value_of(bins: Bins, row: int, feature: int) -> float:
    """A raw value, read from the much smaller bounds of its bin where that is enough."""
    if is_integer(bins.low[0]):
        return raw_value(bins.raw, row, feature)
    low, high = bounds_of(bins, feature, code_at(bins, row, feature))
    return low if low == high else raw_value(bins.raw, row, feature)


@portable
def ordinal_at(bins: Bins, row: int, feature: int) -> int:
    """A raw value as an integer to sort by."""
    value = raw_value(bins.raw, row, feature)
    return ordinal(value) if value == value else NO_VALUE
