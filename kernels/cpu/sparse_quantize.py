"""Cuts and bins of a sparse table, equal to the dense table's. A call owns some features.

Each column's stored values are sorted once, with one 0 that stands for all the other rows.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.columns import cuts as cutting
from gputree.kernels.columns import roughness
from gputree.kernels.columns.sparse import (
    NO_PLACE,
    ZERO,
    SparseCodes,
    SparseRaw,
    place_from,
    stored_value,
)
from gputree.kernels.columns.values import NO_VALUE
from gputree.kernels.cpu.sorting import merge_sort
from gputree.kernels.floats import from_ordinal, ordinal
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import for_sparse, on_cpu, on_cpu_call
from gputree.kernels.job import MISSING, Bins
from gputree.kernels.table import Array

UNUSED, ACTIVE, SAMPLED = range(3)


class Binning(NamedTuple):
    """What all calls share."""

    roles: Array  # uint8 (rows): one of the three above
    n_active: int
    n_sampled: int
    n_bins: int
    grouped: Array  # uint8 (features)
    # The results.
    codes: SparseCodes
    low: Array
    high: Array
    mixed: Array  # uint8 (features)
    traits: Array  # uint8 (features)


class Room(NamedTuple):
    """One call's own."""

    ends: Array  # int64 (its features): how far each column is filled
    places: Array  # int64 (its stored values), by column
    ordinals: Array  # int64, likewise
    sorting: Array  # int64 (4, the longest column + 1)
    sample: Array  # float64, zero between uses
    cuts: Array  # float64 (CELLS)
    found: Array  # uint8 (the longest column + 1): the codes of the sorted values
    extremes: Array  # int64 (CELLS, 2): where each bin starts and ends among them


class Column(NamedTuple):
    """The values of a feature's active rows, in order."""

    ordinals: Array
    indices: Array  # of each in the column, or `ZERO`
    size: int
    rows: Array  # by index
    places: Array  # likewise
    n_zeros: int
    n_sampled_zeros: int


@kernel
def count_columns(features: np.ndarray, counts: np.ndarray) -> None:
    for place in range(len(features)):
        counts[features[place]] += 1


@on_cpu
def _transpose(raw: SparseRaw, codes: SparseCodes, room: Room, first: int, stop: int) -> None:
    base = codes.column_starts[first]
    for feature in range(first, stop):
        room.ends[feature - first] = codes.column_starts[feature] - base
    for row in range(raw.n_rows):
        place = place_from(raw, row, first)
        while place < raw.starts[row + 1] and raw.features[place] < stop:
            end, value = at(room.ends, raw.features[place] - first), stored_value(raw, place)
            codes.column_rows[base + end[0]], room.places[end[0]] = row, place
            room.ordinals[end[0]] = ordinal(value) if value == value else NO_VALUE
            end[0] += 1
            place += 1


@on_cpu
def _sorted_column(binning: Binning, room: Room, rows: Array, offset: int, length: int) -> Column:
    ordinals, size, n_sampled = at(room.ordinals, offset), 0, 0
    for index in range(length):
        role = binning.roles[rows[index]] if ordinals[index] != 0 else UNUSED
        size, n_sampled = size + (role != UNUSED), n_sampled + (role == SAMPLED)
    n_zeros, j = binning.n_active - size, 0
    size += n_zeros > 0
    for index in range(length):
        if ordinals[index] != 0 and binning.roles[rows[index]] != UNUSED:
            room.sorting[j], room.sorting[size + j] = ordinals[index], index
            j += 1
    if n_zeros:
        room.sorting[j], room.sorting[size + j] = 0, ZERO
    ordered, indices = merge_sort(room.sorting, size)
    places = at(room.places, offset)
    return Column(ordered, indices, size, rows, places, n_zeros, binning.n_sampled - n_sampled)


@on_cpu_call
def _cut(binning: Binning, room: Room, column: Column, whole: bool) -> int:
    """From the sampled rows; or from each distinct value, and a sample of the repeats."""
    step = binning.n_active // binning.n_sampled
    size = position = run = n_zeros = 0
    for j in range(column.size):
        index, number = column.indices[j], column.ordinals[j]
        if index == ZERO:
            run, n_zeros = size, column.n_sampled_zeros
            if whole:
                n_zeros = 1 + (position + column.n_zeros - 1) // step - position // step
            size, position = size + n_zeros, position + column.n_zeros
            continue
        if whole:
            is_new = number != NO_VALUE and (j == 0 or number > column.ordinals[j - 1])
            kept = is_new or position % step == 0
        else:
            kept = binning.roles[column.rows[index]] == SAMPLED
        if kept:
            room.sample[size] = from_ordinal(number)
            size += 1
        position += 1
    repeats = (run + 1, max(n_zeros - 1, 0))
    traits = cutting.choose_cuts(room.sample, size, binning.n_bins, room.cuts, repeats)
    for i in range(size - n_zeros):
        room.sample[i if i < run else i + n_zeros] = 0.0
    return traits


@on_cpu_call
def _find_codes(room: Room, column: Column, grouped: bool) -> tuple[int, bool]:
    """Returns the number of bins up to the last in use, and whether any holds several values."""
    below, n_bins, mixed = 0, 0, False
    for j in range(column.size):
        value = from_ordinal(column.ordinals[j])
        while room.cuts[below] < value:
            below += 1
        room.found[j] = code = cutting.code_of(below, value, grouped)
        if code != MISSING:
            while n_bins <= code:
                room.extremes[2 * n_bins] = -1
                n_bins += 1
            if room.extremes[2 * code] < 0:
                room.extremes[2 * code] = j
            room.extremes[2 * code + 1] = j
            mixed |= column.ordinals[room.extremes[2 * code]] != column.ordinals[j]
    return n_bins, mixed


@on_cpu
def _place(column: Column, j: int) -> int:
    return ZERO if column.indices[j] == ZERO else column.places[column.indices[j]]


@on_cpu
def _bin_column(binning: Binning, room: Room, feature: int, base: int, first_bin: int) -> int:
    """Its bounds go from `first_bin` on. Returns where they end."""
    codes, grouped = binning.codes, binning.grouped[feature] != 0
    start = codes.column_starts[feature]
    length, out = codes.column_starts[feature + 1] - start, at(codes.column_codes, start)
    column = _sorted_column(binning, room, at(codes.column_rows, start), start - base, length)
    traits = _cut(binning, room, column, False)
    n_bins, mixed = _find_codes(room, column, grouped)
    if cutting.missed_values(np.int64(mixed), traits, np.int64(grouped)):
        traits = _cut(binning, room, column, True)
        n_bins, mixed = _find_codes(room, column, grouped)
    binning.mixed[feature], binning.traits[feature], codes.zeros[feature] = mixed, traits, 0

    for j in range(column.size):
        if column.indices[j] == ZERO:
            codes.zeros[feature] = room.found[j]
    for index in range(length):
        out[index] = codes.zeros[feature]
    for j in range(column.size):
        if column.indices[j] != ZERO:
            out[column.indices[j]] = room.found[j]
    for index in range(length):
        codes.stored[column.places[index]] = out[index]

    for code in range(n_bins):
        first, last = room.extremes[2 * code], room.extremes[2 * code + 1]
        binning.low[first_bin + code] = NO_PLACE if first < 0 else _place(column, first)
        binning.high[first_bin + code] = NO_PLACE if first < 0 else _place(column, last)
    codes.bounds[2 * feature], codes.bounds[2 * feature + 1] = first_bin, first_bin + n_bins
    return first_bin + n_bins


@kernel
def bin_columns(
    raw: SparseRaw, given: Binning, own: Room, first: int, stop: int, first_bin: int
) -> None:
    binning, room = pointers(given), pointers(own)
    _transpose(pointers(raw), binning.codes, room, first, stop)
    base = binning.codes.column_starts[first]
    for feature in range(first, stop):
        first_bin = _bin_column(binning, room, feature, base, first_bin)


def marks_by_row(marked: roughness.Marked, n_rows: int) -> roughness.Marked:
    """With `marks` as (rows + 1, 2): whether each row is sampled, and marked; first, the totals."""
    marks = np.zeros((n_rows + 1, 2), np.int32)
    marks[0] = marked.n, np.count_nonzero(marked.marks)
    marks[marked.rows + 1, 0], marks[marked.rows + 1, 1] = 1, marked.marks
    return marked._replace(marks=marks)


@for_sparse(roughness.tally, cuda=False)
def _tally(bins: Bins, feature: int, marked: roughness.Marked, tallies: Array) -> None:
    """From `marks_by_row`. The bin of 0 has what the stored values leave."""
    codes, marks = bins.codes, at(marked.marks, 2)
    n_sampled, n_marked = np.int64(marked.marks[0]), np.int64(marked.marks[1])
    for k in range(codes.column_starts[feature], codes.column_starts[feature + 1]):
        own, cell = at(marks, 2 * codes.column_rows[k]), at(tallies, 2 * codes.column_codes[k])
        cell[0], cell[1] = cell[0] + own[0], cell[1] + own[1]
        n_sampled, n_marked = n_sampled - own[0], n_marked - own[1]
    tallies[2 * codes.zeros[feature]] += n_sampled
    tallies[2 * codes.zeros[feature] + 1] += n_marked
