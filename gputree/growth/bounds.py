"""The bounds of a table's bins, in no more room than the bins in use need.

A short table has nearly as many bins as cells, so their values would take more room than the table.
If it is also wide, the CPU keeps a row number for each bound: the value is in the first row from
there on that has the bin's code. Kernels compile apart for that, and read the same values.
"""

from typing import Any, NamedTuple

import numpy as np

from gputree.backends import array_module
from gputree.growth.recipe import Examples, Recipe
from gputree.kernels.cpu.quantize import find_bounds
from gputree.kernels.job import CELLS
from gputree.kernels.table import Array

VALUE_BYTES = 16 << 20  # of bounds are not worth another compilation


class Binned(NamedTuple):
    """What binning finds, in either layout. The last four are on the host, by feature."""

    codes: Any
    low: Array
    high: Array
    mixed: np.ndarray  # whether any bin holds several values
    traits: np.ndarray  # see `cuts`
    skipped: np.ndarray  # see `Bins`
    gappy: np.ndarray  # whether a row that counts lacks it


def width_for(n_bins: int) -> int:
    """A power of two with room for the missing bin too."""
    return 1 << int(n_bins).bit_length()


class Bounds:
    """A dense table's `low` and `high`, which are one array until some bin holds several values."""

    def __init__(self, raw: Any, codes: Array, n_features: int) -> None:
        self._xp, self._none = array_module(codes), np.nan
        self.low = self.high = self._xp.empty((n_features, 0))

    def _widened(self, old: Array, width: int, n_filled: int) -> Array:
        new = self._xp.empty((len(old), width), old.dtype)
        new[:n_filled] = self._none
        new[:n_filled, : old.shape[1]] = old[:n_filled]
        return new

    def put(self, features: slice, least: Array, most: Array, n_bins: int, mixed: bool) -> None:
        """Features come in order. `least` and `most` are (features, bins), NaN for no value."""
        shared, width = self.high is self.low, max(self.low.shape[1], width_for(n_bins))
        if width > self.low.shape[1]:
            self.low = self._widened(self.low, width, features.start)
            self.high = self.low if shared else self._widened(self.high, width, features.start)
        if shared and mixed:
            self.high = self._widened(self.low, width, features.start)
        self.low[features] = least[:, :width]
        if self.high is not self.low:
            self.high[features] = most[:, :width]


class BoundsByRow(Bounds):
    """A row that holds each bound, or the number of rows where there is none."""

    def __init__(self, raw: Any, codes: np.ndarray, n_features: int) -> None:
        self._xp, self._none, self._raw, self._codes = np, len(codes), raw, codes
        self.low = self.high = np.empty((n_features, 0), np.min_scalar_type(len(codes)))

    def put(self, features: slice, least: Array, most: Array, n_bins: int, mixed: bool) -> None:
        rows = np.full((2, *least.shape), self._none, self.low.dtype)
        find_bounds(self._raw, features.start, self._codes, least, most, rows)
        super().put(features, rows[0], rows[1], n_bins, mixed)


class NoBounds(Bounds):
    """Every search starts at row 0. Any row of a bin will do, if the bin holds only one value."""

    def __init__(self, raw: Any, codes: np.ndarray, n_features: int) -> None:
        self.low = self.high = np.zeros((n_features, 1), np.uint8)

    def put(self, features: slice, least: Array, most: Array, n_bins: int, mixed: bool) -> None:
        assert not mixed


def least_form(examples: Examples, recipe: Recipe, all_rows_count: bool) -> type[Bounds]:
    """The smallest that costs the CPU no time."""
    if recipe.splitter != "best":  # a draw reads bounds for every feature
        return Bounds
    n_rows = examples.table.n_rows
    exact = n_rows < (recipe.max_bins or CELLS) and all_rows_count and not examples.categories
    # Moving a row then searches a column, which is little beside the features that were just read.
    return NoBounds if exact and recipe.max_features >= n_rows else BoundsByRow


def bounds_for(form: type[Bounds], raw: Any, codes: Array, n_features: int, each: int) -> Bounds:
    """That form, where it is worth it for features that would keep about `each` values."""
    large = 8 * each * n_features > VALUE_BYTES and (form is NoBounds or each >= len(codes))
    return (form if large and isinstance(codes, np.ndarray) else Bounds)(raw, codes, n_features)
