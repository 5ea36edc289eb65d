"""Keeps compiled kernels on disk. It is only a cache: whatever fails here costs a compilation.

Numba's own store is replaced. It notices edits to one file only, trusts what it reads, and writes
an index before the kernel, so a full disk or a second process can leave it naming the wrong one.
"""

import contextlib
import functools
import inspect
import pickle
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import xxhash
from numba.core.serialize import dumps

_KERNELS = Path(__file__).resolve().parents[1]


@functools.cache
def _stamp(backend: str, folder: Path) -> bytes:
    """Covers the compiler, and every source file that a kernel in `folder` may call into."""
    other = _KERNELS / ("cpu" if backend == "cuda" else "cuda")
    sources = {path for path in _KERNELS.rglob("*.py") if path.parent != other}
    digest = xxhash.xxh3_128(f"{numba.__version__} {llvmlite.__version__}".encode())
    for path in sorted(sources | set(folder.glob("*.py"))):
        digest.update(path.read_bytes())
    return digest.digest()


class _Store:
    """A file for each compiled form of a function: a checksum, then a pickle.

    The checksum takes in the stamp, so a stale file and a damaged one fail alike.
    """

    def __init__(self, prefix: Path, stamp: bytes) -> None:
        self._prefix, self._stamp = prefix, stamp

    def _path(self, key: Any) -> Path:
        return Path(f"{self._prefix}.{xxhash.xxh3_64_hexdigest(repr(key).encode())}.nbc")

    def _checksum(self, content: bytes) -> bytes:
        return xxhash.xxh3_128_digest(self._stamp + content)

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:16], stored[16:]
        return pickle.loads(content) if checksum == self._checksum(content) else None

    def save(self, key: Any, kernel: Any) -> None:
        content, draft = dumps(kernel), self._prefix.with_name(uuid.uuid4().hex)
        try:
            draft.write_bytes(self._checksum(content) + content)
            draft.replace(self._path(key))
        finally:
            draft.unlink(missing_ok=True)


def cache_on_disk(dispatcher: Any, backend: str, compiler: str = "") -> None:
    """`compiler` is the version of any beside Numba."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder is writable, so the kernel compiles in each process
        return
    cache, folder = dispatcher._cache, Path(inspect.getfile(dispatcher.py_func)).resolve().parent
    prefix = Path(cache.cache_path, cache._impl.filename_base)
    cache._cache_file = _Store(prefix, _stamp(backend, folder) + compiler.encode())
    save = cache.save_overload

    def save_if_possible(*arguments: Any) -> None:
        with contextlib.suppress(OSError):
            save(*arguments)

    cache.save_overload = save_if_possible


def variant(function: Any, *constants: int) -> Any:
    """Name a closure after its constants, which tells it apart in profiles and in the cache."""
    function.__qualname__ += "".join(f"_{constant:d}" for constant in constants)
    return function
