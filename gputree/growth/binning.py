"""Bins the table once, to a byte a cell: cut from a sample, then mend what the sample missed."""

from types import ModuleType
from typing import Any, Protocol

import numpy as np

from gputree.growth import sparse_binning
from gputree.growth.bounds import Binned, Bounds, bounds_for, least_form, width_for
from gputree.growth.marks import marks_of
from gputree.growth.recipe import Examples, Recipe
from gputree.kernels import rng
from gputree.kernels.backend import SORT_VISITS, Backend
from gputree.kernels.columns.cuts import WHOLE, missed_values
from gputree.kernels.columns.roughness import Marked
from gputree.kernels.job import CELLS, COARSE, EXACT, GROUPED, MANY_LEVELS, MISSING, Bins
from gputree.kernels.table import Array, Table

SAMPLE = 1 << 15
_MARKED = 1 << 14  # of those rows, at most, are searched for roughness
_FEATURES = 1024  # binned at a time, which bounds the room for their cuts
_SHORT_FEATURES = 256  # on the CPU, where cuts are most of the work and should stay in cache
# A node looks closer at a feature if it occupies one bin in so many. A drawn threshold loses little
# by moving to a gap between bins, until very few are left. These shape trees.
_FEW = {"best": 16, "random": 64}
_LINE = 64
_KINDS = np.array([[EXACT, GROUPED], [COARSE, MANY_LEVELS]], np.uint8)  # by mixed, by grouped


class Whole(Protocol):
    """All the rows, where the table in hand is only their sample."""

    def column(self, feature: int) -> np.ndarray:
        """Its sorted values: each once, and one in every `rows // SAMPLE` of the repeats."""

    def quantize(self, first: int, cuts: np.ndarray, grouped: np.ndarray) -> np.ndarray:
        """As `Backend.quantize`. It keeps the codes."""


def stride_for(n_features: int) -> int:
    """Bytes for one row's codes: whole 32-byte sectors, where that wastes little."""
    padded = -(-n_features // 32) * 32
    return padded if padded <= 1.25 * n_features else n_features


def _empty_codes(xp: ModuleType, n_rows: int, stride: int) -> Array:
    """From the start of a cache line, as CuPy's arrays all are, so that no row straddles two."""
    if xp is not np:
        return xp.empty((n_rows, stride), np.uint8)
    room = np.empty(n_rows * stride + _LINE, np.uint8)
    return room[-room.ctypes.data % _LINE :][: n_rows * stride].reshape(n_rows, stride)


def binned_bytes(table: Table) -> int:
    if table.is_sparse:
        return sparse_binning.binned_bytes(table)
    n_rows, n_features = table.n_rows, table.n_features
    cuts = 5 * 8 * CELLS * min(n_features, _FEATURES)
    return n_rows * stride_for(n_features) + 16 * min(CELLS, width_for(n_rows)) * n_features + cuts


def sample_of(n: int) -> np.ndarray:
    """A row from each of `SAMPLE` equal stretches: sorted and periodic tables both sample well."""
    if n <= SAMPLE:
        return np.arange(n)
    edges = np.arange(SAMPLE + 1) * n // SAMPLE
    return edges[:-1] + (rng.derive_all(0, np.arange(SAMPLE)) & 0xFFFFFFFF) % np.diff(edges)


def _are_most(flags: np.ndarray) -> bool:
    return 2 * int(flags.sum()) > len(flags)


def _column(backend: Backend, raw: Any, active: np.ndarray | None, feature: int) -> Array:
    """See `Whole.column`."""
    xp = backend.xp
    rows = xp.arange(raw.n_rows) if active is None else xp.asarray(active)
    values = backend.gather(raw, rows, range(feature, feature + 1))[0]
    values.sort()
    kept = xp.concatenate([xp.ones(1, bool), values[1:] > values[:-1]])
    kept[:: len(rows) // SAMPLE] = True
    return values[kept]


def _bin_dense(
    backend: Backend,
    raw: Any,
    counts: Array,
    sample: Array,
    active: np.ndarray | None,
    grouped: np.ndarray,
    max_bins: int,
    form: type[Bounds],
    whole: Whole | None,
) -> Binned:
    xp, n_rows, n_features = backend.xp, len(counts), len(grouped)
    codes = _empty_codes(xp, n_rows, stride_for(n_features))
    mixed, traits, n_used, gappy = np.empty((4, n_features), np.uint8)
    n_cells = CELLS if grouped.any() else min(CELLS, width_for(n_rows))  # no bin lies past these
    bounds: Bounds | None = None

    def bin_features(first: int, stop: int) -> None:
        cuts, found = xp.empty((stop - first, CELLS)), xp.empty(stop - first, np.uint8)
        these, by_group = slice(first, stop), xp.asarray(grouped[first:stop])

        def cut(some: range) -> None:
            values = backend.gather(raw, sample, range(first + some.start, first + some.stop))
            values.sort(axis=1)
            part = slice(some.start, some.stop)
            backend.choose_cuts(values, max_bins - 1, cuts[part], found[part])

        def cut_again(j: int) -> None:
            values = whole.column(first + j) if whole else _column(backend, raw, active, first + j)
            backend.choose_cuts(values[None], max_bins - 1, cuts[j : j + 1], found[j : j + 1])

        def quantize() -> None:
            nonlocal bounds
            extremes = backend.quantize(raw, first, cuts, by_group, counts, codes)
            extremes = whole.quantize(first, cuts, by_group) if whole else extremes
            lacking = (extremes[:, MISSING, 1] == 0).view(np.uint8)
            extremes[:, MISSING] = -np.inf
            least, most = 0.0 - extremes[:, :n_cells, 0], extremes[:, :n_cells, 1]
            empty = least > most
            several = (least < most).any(axis=1).view(np.uint8)
            used = (~empty * xp.arange(1, n_cells + 1).astype(np.uint8)).max(axis=1)
            summary = backend.to_host(xp.stack([several, found, used, lacking]))
            mixed[these], traits[these], n_used[these], gappy[these] = summary
            least, most = xp.where(empty, np.nan, least), xp.where(empty, np.nan, most)
            n_bins, any_mixed = n_used[these].max(), bool(mixed[these].any())
            each = width_for(n_bins) << any_mixed  # the first features speak for the rest
            bounds = bounds or bounds_for(form, raw, codes, n_features, each)
            bounds.put(these, least, most, n_bins, any_mixed)

        ranges = backend.feature_ranges(stop - first, len(sample))
        work = SORT_VISITS * len(sample) * (stop - first)
        backend.each(cut, ranges, work)
        quantize()
        if missed := np.flatnonzero(
            missed_values(mixed[these], traits[these], grouped[these])
        ).tolist():
            # The sample lacked rare values. The whole column may still fit one bin for each.
            backend.each(cut_again, missed, SORT_VISITS * n_rows * len(missed))
            quantize()

    step = _SHORT_FEATURES if xp is np and n_rows < CELLS else _FEATURES
    for first in range(0, n_features, step):
        bin_features(first, min(first + step, n_features))
    assert bounds is not None
    constant = (n_used <= 1) & (mixed == 0) & (xp is np and not whole)  # only the CPU skips them
    constant &= (gappy == 0) | (n_used == 0)
    skipped = constant & _are_most(constant)
    return Binned(codes, bounds.low, bounds.high, mixed, traits, skipped, gappy)


def bin_table(
    backend: Backend,
    raw: Any,
    examples: Examples,
    counts: Array,
    active: np.ndarray | None,
    recipe: Recipe,
    whole: Whole | None = None,
) -> tuple[Bins, frozenset[int]]:
    """With the features that have gaps.

    Rows whose count is 0 shape no bin; `active` lists the others, unless that is all rows.
    """
    xp, n_rows, n_features = backend.xp, len(counts), examples.table.n_features
    if examples.table.is_sparse and xp is not np:
        with (host := backend.host()).running():
            on_host = host.load(examples.table)
            bins, with_gaps = bin_table(host, on_host, examples, counts, active, recipe)
        return sparse_binning.uploaded(backend, bins, raw), with_gaps
    max_bins = recipe.max_bins or CELLS
    grouped, explained = np.zeros(n_features, np.uint8), np.zeros(n_features)
    for feature, found in examples.categories.items():
        grouped[feature], explained[feature] = 1, found.explained_by_grouping
    sampled = sample_of(n_rows) if active is None else active[sample_of(len(active))]
    sample = xp.asarray(sampled)
    rules = sample, active, grouped, max_bins
    if examples.table.is_sparse:
        binned = sparse_binning.bin_sparse(backend, raw, *rules)
    else:
        form = Bounds if whole else least_form(examples, recipe, active is None)
        binned = _bin_dense(backend, raw, counts, *rules, form, whole)
    codes, low, high, mixed, traits, skipped, gappy = binned
    never_rounded = traits & WHOLE
    never_rounded[list(examples.timed)] = WHOLE
    n_groups = max((max(1, found.n_groups) for found in examples.categories.values()), default=0)

    bins = Bins(
        raw=raw,
        n_features=n_features,
        codes=codes,
        stride=stride_for(n_features),
        low=low,
        high=high,
        width=low.shape[-1],
        kinds=xp.asarray(_KINDS[mixed, grouped]),
        skipped=xp.asarray(skipped[: None if skipped.any() else 0].view(np.uint8)),
        any_skipped=bool(skipped.any()),
        any_coarse=bool(mixed.any()),
        few=xp.full(n_features, max_bins // _FEW[recipe.splitter], np.uint8),
        never_rounded=xp.asarray(never_rounded),
        set_words=-(-n_groups // 32),
        explained_by_grouping=xp.asarray(explained),
    )
    if recipe.splitter == "best" and recipe.max_bins and (mixed > grouped).any():
        step = -(-len(sampled) // _MARKED)
        rows = xp.ascontiguousarray(sample[::step])
        for marks, variance in marks_of(examples, sampled[::step]):
            backend.look_for_roughness(bins, Marked(rows, xp.asarray(marks), len(marks), variance))
    return bins, frozenset(np.flatnonzero(gappy).tolist())
