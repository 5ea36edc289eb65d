"""Keeps tuples of arrays in memory while there is room, and beyond that in a temporary folder."""

import contextlib
import errno
import itertools
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

_ALIGNMENT = 64
_AHEAD_BYTES = 1 << 19  # Linux cuts a longer request short
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _File:
    """It is removed with the last value in it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, _remove, path)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # the folder's own removal has the last word
        path.unlink()


class _Written(NamedTuple):
    file: _File
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


def _read_ahead(pages: mmap.mmap, offset: int, size: int) -> None:
    """Into the system's cache. Left to page faults, a disk is read in small waits."""
    if hasattr(mmap, "MADV_WILLNEED"):
        stop = offset + size
        for start in range(offset - offset % mmap.PAGESIZE, stop, _AHEAD_BYTES):
            pages.madvise(mmap.MADV_WILLNEED, start, min(_AHEAD_BYTES, stop - start))


class Kept:
    def __init__(self, make: Any, arrays: list[np.ndarray | _Written]) -> None:
        self._make, self._arrays = make, arrays

    def read(self) -> Any:
        """Only the pages that are used take memory, and only until the arrays are dropped."""
        pages, arrays = None, []
        for array in self._arrays:
            if isinstance(array, _Written):
                if pages is None:
                    with array.file.path.open("rb") as file:
                        # Kernels would compile anew for arrays that cannot be written.
                        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                offset, array = (
                    array.offset,
                    np.ndarray(array.shape, array.dtype, pages, array.offset),
                )
                _read_ahead(pages, offset, array.nbytes)
            arrays.append(array)
        return self._make(arrays)


class Folder:
    def __init__(self, parent: str | os.PathLike[str] | None, room: int) -> None:
        """`room` is the bytes that may stay in memory. The folder is made when they run out."""
        self._parent, self._room = parent, room
        self._made: tempfile.TemporaryDirectory[str] | None = None
        self._numbers, self._lock = itertools.count(), threading.RLock()

    def close(self) -> None:
        if self._made:
            self._made.cleanup()

    def keep(self, values: Iterable[tuple[np.ndarray, ...]]) -> list[Kept]:
        """Those that do not stay in memory share one file."""
        kept, file = [], None
        with contextlib.ExitStack() as opened:
            for value in values:
                make, size = getattr(value, "_make", tuple), sum(array.nbytes for array in value)
                if self._claim(size):
                    kept.append(Kept(make, list(value)))
                    weakref.finalize(kept[-1], self._claim, -size)
                    continue
                try:
                    if file is None:
                        file = _File(self._new_path())
                        stream = opened.enter_context(file.path.open("wb"))
                    kept.append(Kept(make, [_write(file, stream, array) for array in value]))
                except OSError as error:
                    with contextlib.suppress(OSError):  # closing would try the write again
                        opened.close()
                    raise self._explained(error) from None
        return kept

    def _claim(self, size: int) -> bool:
        with self._lock:
            fits = size <= max(self._room, 0)
            self._room -= size * fits
        return fits

    def _new_path(self) -> Path:
        with self._lock:
            self._made = self._made or tempfile.TemporaryDirectory("", "gputree-", self._parent)
            return Path(self._made.name, str(next(self._numbers)))

    def _explained(self, error: OSError) -> OSError:
        parent = os.fspath(self._parent or tempfile.gettempdir())
        if error.errno not in _FULL or not self._made:
            reason = f"The temporary folder {parent!r} cannot be written ({error.strerror})."
            return OSError(error.errno, f"{reason} Choose another with temp_folder.")
        written = sum(file.stat().st_size for file in Path(self._made.name).iterdir())
        return OSError(
            error.errno,
            f"The disk that holds the temporary folder {parent!r} is full: this fit wrote "
            f"{written:,} bytes there, and {shutil.disk_usage(parent).free:,} are free. It needs "
            "about four times the table's size in memory. Choose another with temp_folder.",
        )


def _write(file: _File, stream: BinaryIO, array: np.ndarray) -> np.ndarray | _Written:
    """By a plain write: a full disk under a mapped page would kill the process."""
    if not array.size:
        return np.empty_like(array)
    stream.write(bytes(-stream.tell() % _ALIGNMENT))
    offset = stream.tell()
    stream.write(np.ascontiguousarray(array).data)
    stream.flush()
    return _Written(file, offset, array.shape, array.dtype)
