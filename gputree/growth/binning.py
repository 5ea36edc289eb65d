"""Bins the table once, to a byte a cell: cut from a sample, then mend what the sample missed."""

from typing import Any

import numpy as np

from gputree.kernels import rng
from gputree.kernels.backend import Backend
from gputree.kernels.job import CATEGORICAL, CELLS, COARSE, EXACT, Bins
from gputree.kernels.table import Array

SAMPLE = 1 << 15


def code_stride(n_features: int) -> int:
    """Bytes for one row's codes: whole 32-byte sectors, where that wastes little."""
    padded = -(-n_features // 32) * 32
    return padded if padded <= 1.25 * n_features else n_features


def _sample(n: int) -> np.ndarray:
    """A row from each of `SAMPLE` equal stretches: sorted and periodic tables both sample well."""
    if n <= SAMPLE:
        return np.arange(n)
    edges = np.arange(SAMPLE + 1) * n // SAMPLE
    return edges[:-1] + (rng.derive_all(0, np.arange(SAMPLE)) & 0xFFFFFFFF) % np.diff(edges)


def bin_table(
    backend: Backend,
    raw: Any,
    n_features: int,
    counts: Array,
    active: np.ndarray | None,
    categorical: list[int],
    max_bins: int,
) -> Bins:
    """Rows whose count is 0 shape no bin; `active` lists the others, unless that is all rows."""
    xp, n_rows = backend.xp, len(counts)
    n_active = n_rows if active is None else len(active)
    cuts, complete = xp.empty((n_features, CELLS)), xp.empty(n_features, np.uint8)

    def cut(features: range, rows: Array) -> None:
        values, part = backend.gather(raw, rows, features), slice(features.start, features.stop)
        values.sort(axis=1)
        if len(rows) > SAMPLE:  # a whole column: keep each value once, and a sample of the repeats
            kept = xp.concatenate([xp.ones(1, bool), values[0, 1:] > values[0, :-1]])
            kept[:: len(rows) // SAMPLE] = True
            values = values[0][kept][None]
        backend.choose_cuts(values, max_bins - 1, cuts[part], complete[part])

    def quantize() -> tuple[Array, Array, np.ndarray]:
        if categorical:
            cuts[xp.asarray(categorical)] = xp.arange(CELLS, dtype=np.float64)
        bounds = backend.quantize(raw, cuts, counts, codes)
        low, high = 0.0 - bounds[:, :, 0], bounds[:, :, 1]
        empty = low > high
        flags = xp.stack([(low < high).any(axis=1), complete != 0])
        return xp.where(empty, np.nan, low), xp.where(empty, np.nan, high), backend.to_host(flags)

    sample = xp.asarray(_sample(n_active) if active is None else active[_sample(n_active)])
    backend.map(lambda group: cut(group, sample), backend.feature_groups(n_features, len(sample)))
    stride = code_stride(n_features)
    codes = xp.empty((n_rows, stride), np.uint8)
    low, high, (coarse, seemed_exact) = quantize()
    if missed := np.flatnonzero(coarse & seemed_exact).tolist():
        # The sample lacked rare values. The whole column may still fit one bin for each.
        rows = xp.arange(n_rows) if active is None else xp.asarray(active)
        backend.map(lambda feature: cut(range(feature, feature + 1), rows), missed)
        low, high, (coarse, _) = quantize()
    kinds = np.where(coarse, np.uint8(COARSE), np.uint8(EXACT))
    kinds[categorical] = CATEGORICAL
    return Bins(raw, codes, stride, low, high, xp.asarray(kinds), bool(coarse.any()))
