"""A long column of Arrow's text as codes, counted, in half the time that Arrow takes."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gputree.kernels.cpu.texts import Seen, number_texts
from gputree.kernels.cpu.threads import Threads

LONG = 100_000  # rows; fewer would not repay compiling the kernel
_CHUNK_ROWS = 1000  # on average, or the calls would cost more than they save
_VISITS = 5  # what a row costs; see `Threads`


class Texts(NamedTuple):
    codes: np.ndarray  # -1 for a null
    values: list[str]  # in the order of their first rows
    counts: np.ndarray


def code_texts(vector: Any) -> Texts | None:
    """None unless it is long, Arrow holds it, and its distinct texts are few and short."""
    column = _held_by_arrow(vector)
    return None if column is None else _code(column)


def code_together(vectors: list[Any], n_threads: int) -> list[Texts | None]:
    """`code_texts` of each."""
    columns = {k: c for k, c in enumerate(map(_held_by_arrow, vectors)) if c is not None}
    found: list[Texts | None] = [None] * len(vectors)

    def code(k: int) -> None:
        found[k] = _code(columns[k])

    with (threads := Threads(n_threads)).running():
        threads.each(code, columns, _VISITS * sum(map(len, columns.values())))
    return found


def _held_by_arrow(vector: Any) -> Any:
    if not isinstance(vector, nw.Series) or len(vector) < LONG or vector.dtype != nw.String:
        return None
    column = vector.to_native()
    if vector.implementation.is_pandas() and getattr(column.dtype, "storage", "") == "pyarrow":
        column = column.array.__arrow_array__()
    elif not vector.implementation.is_pyarrow():
        return None
    is_plain = column.num_chunks * _CHUNK_ROWS <= len(column) and "view" not in str(column.type)
    return column if is_plain else None


def _code(column: Any) -> Texts | None:
    seen, codes, first = Seen.none(), np.empty(len(column), np.int16), 0
    for chunk in filter(len, column.chunks):
        if not number_texts(*_arrays(chunk), seen, codes[first : first + len(chunk)]):
            return None
        first += len(chunk)
    return Texts(codes, seen.texts(), seen.counts[1 : seen.size[0]])


def _arrays(chunk: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """See `number_texts`. All are read-only, so that the kernel compiles once."""
    (bitmap, offsets, data), rows = chunk.buffers(), slice(chunk.offset, chunk.offset + len(chunk))
    dtype = np.int64 if "large" in str(chunk.type) else np.int32
    starts = np.frombuffer(offsets, dtype, rows.stop + 1)[rows.start :].astype(np.int64, copy=False)
    if data is None or data.size < 16:
        data = bytes(data or b"").ljust(16)
    words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    if bitmap is None:
        valid = np.ones(len(chunk), np.uint8)
    else:
        bits = np.frombuffer(bitmap, np.uint8)[rows.start // 8 :]
        valid = np.unpackbits(bits, count=rows.start % 8 + len(chunk), bitorder="little")
        valid = valid[rows.start % 8 :]
    for array in (starts, words, valid):
        array.flags.writeable = False
    return starts, words, valid
