"""The raw table, as the backends take it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

Array = Any  # NumPy or CuPy on the host side; a flat pointer inside a kernel

MAX_ROWS = 2**31 - 1
MAX_FEATURES = 2**24
MAX_CLASSES = 2**16 - 1  # over all outputs
MAX_GROUPS = 255  # of one categorical feature
LEVEL_SPACING = 256


def is_thin(n_stored: int, n_rows: int, n_features: int) -> bool:
    """Whether so few cells are stored that most splits peel off a few rows, and trees are deep."""
    return 10 * n_stored < n_rows * n_features


class Table(NamedTuple):
    """2-D blocks of equal height, side by side: one for an array, one a column for a frame.

    The blocks are all NumPy arrays or all CuPy arrays, with any strides. Each holds booleans,
    integers, float32 or float64 in native byte order. NaN is a missing value. A categorical
    feature holds group numbers below `MAX_GROUPS`, or NaN. If it has more levels than that, each
    value also has `LEVEL_SPACING` times its level's place in sorted order added, for thresholds.

    Among NumPy blocks, some may be SciPy's CSR arrays, in canonical format.
    """

    blocks: tuple[Array, ...]

    @property
    def n_rows(self) -> int:
        return int(self.blocks[0].shape[0])

    @property
    def n_features(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    @property
    def float_type(self) -> np.dtype:
        """float32 if it holds every value, and otherwise float64."""
        return np.result_type(np.float32, *{block.dtype for block in self.blocks})

    @property
    def on_device(self) -> bool:
        return not (isinstance(self.blocks[0], np.ndarray) or sparse.issparse(self.blocks[0]))

    @property
    def is_sparse(self) -> bool:
        return any(type(block) is sparse.csr_array for block in self.blocks)

    @property
    def n_stored(self) -> int:
        return sum(int(block.size) for block in self.blocks)
