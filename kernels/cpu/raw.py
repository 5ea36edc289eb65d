"""Reads the raw table where it lies, whatever its columns' types and strides.

Kernels see a *layout*, int64 (features, 3): each column's address, stride and type. So one
compiled kernel serves every array and frame, and nothing is copied.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.columns.sparse import SparseRaw
from gputree.kernels.columns.values import raw_value
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.instructions import load, prefetch
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import by_layout, for_cpu, for_sparse, on_cpu, on_cpu_call
from gputree.kernels.job import ROW
from gputree.kernels.table import Array, Table

_LINE, _SHORT_ROW = 64, 384  # bytes
_TYPES = {
    np.dtype(name): code
    for code, name in enumerate(["f4", "f8", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"])
}


class Raw(NamedTuple):
    layout: np.ndarray
    n_rows: int
    row_bytes: int  # where a row is short and in one piece; otherwise 0
    is_single: bool  # whether float32 holds every value


def locate(table: Table) -> Raw:
    """The table must outlive the result."""
    runs = [(b.ctypes.data, b.strides[0], _TYPES[b.dtype]) for b in table.blocks]
    layout, step = np.array(runs, np.int64), runs[0][1]
    if table.n_features > len(runs):
        layout, first = layout.repeat([block.shape[1] for block in table.blocks], 0), 0
        for block in table.blocks:
            if (width := block.shape[1]) > 1:
                layout[first : first + width, 0] += np.arange(width) * block.strides[1]
            first += width
    whole = len(table.blocks) == 1 and table.blocks[0].flags.c_contiguous and step <= _SHORT_ROW
    return Raw(
        layout,
        table.n_rows,
        step if whole else 0,
        table.float_type == np.float32,
    )


@for_cpu(raw_value)
def _raw_value(raw: Raw, row: int, feature: int) -> float:
    address = raw.layout[3 * feature] + row * raw.layout[3 * feature + 1]
    code = raw.layout[3 * feature + 2]
    return load(address, np.float32) + 0.0 if code == 0 else _other_value(address, code)


@on_cpu_call
def _other_value(address: int, code: int) -> float:
    if code == 1:
        return load(address, np.float64) + 0.0
    if code == 2:
        return np.float64(load(address, np.int64))
    if code == 3:
        return np.float64(load(address, np.int32))
    if code == 4:
        return np.float64(load(address, np.int16))
    if code == 5:
        return np.float64(load(address, np.int8))
    if code == 6:
        return np.float64(load(address, np.uint64))
    if code == 7:
        return np.float64(load(address, np.uint32))
    if code == 8:
        return np.float64(load(address, np.uint16))
    return np.float64(load(address, np.uint8))


@on_cpu
def read_column(raw: Raw, feature: int, start: int, count: int, out: Array, out_step: int) -> None:
    step, code = raw.layout[3 * feature + 1], raw.layout[3 * feature + 2]
    first = raw.layout[3 * feature] + start * step
    if code == 0:
        for i in range(count):
            out[i * out_step] = load(first + i * step, np.float32) + 0.0
    elif code == 1:
        for i in range(count):
            out[i * out_step] = load(first + i * step, np.float64) + 0.0
    else:
        for i in range(count):
            out[i * out_step] = raw_value(raw, start + i, feature)


@on_cpu
@by_layout
def prefetch_rows(raw: Raw, entries: Array, n: int) -> None:
    for i in range(n if raw.row_bytes else 0):
        first = raw.layout[0] + (entries[i] & ROW) * raw.row_bytes
        for offset in range(0, raw.row_bytes, _LINE):
            prefetch(first + offset)
        prefetch(first + raw.row_bytes - 1)


@for_sparse(prefetch_rows, cuda=False)
def _prefetch_sparse_rows(raw: SparseRaw, entries: Array, n: int) -> None:
    for i in range(n):
        prefetch(at(raw.features, raw.starts[entries[i] & ROW]))


@kernel
def gather(raw: Raw, rows: np.ndarray, first_feature: int, out: np.ndarray) -> None:
    source = pointers(raw)
    for i in range(len(rows)):
        for j in range(len(out)):
            out[j, i] = raw_value(source, rows[i], first_feature + j)
