"""The bounds of a table's bins, in no more room than the bins in use need."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.table import Array


class Binned(NamedTuple):
    """What binning finds, in either layout. The last three are on the host, by feature."""

    codes: Any
    low: Array
    high: Array
    mixed: np.ndarray  # whether any bin holds several values
    traits: np.ndarray  # see `cuts`
    skipped: np.ndarray  # see `Bins`


def width_for(n_bins: int) -> int:
    """A power of two with room for the missing bin too."""
    return 1 << int(n_bins).bit_length()


class Bounds:
    """A dense table's `low` and `high`, which are one array until some bin holds several values."""

    def __init__(self, xp: ModuleType, n_features: int) -> None:
        self._xp = xp
        self.low = self.high = xp.empty((n_features, 0))

    def _widened(self, old: Array, width: int, n_filled: int) -> Array:
        new = self._xp.empty((len(old), width))
        new[:n_filled] = np.nan
        new[:n_filled, : old.shape[1]] = old[:n_filled]
        return new

    def put(self, features: slice, least: Array, most: Array, n_bins: int, mixed: bool) -> None:
        """Features come in order. `least` and `most` are (features, CELLS), NaN for no value."""
        shared, width = self.high is self.low, max(self.low.shape[1], width_for(n_bins))
        if width > self.low.shape[1]:
            self.low = self._widened(self.low, width, features.start)
            self.high = self.low if shared else self._widened(self.high, width, features.start)
        if shared and mixed:
            self.high = self._widened(self.low, width, features.start)
        self.low[features], self.high[features] = least[:, :width], most[:, :width]
