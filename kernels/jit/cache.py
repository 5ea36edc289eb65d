"""Keeps compiled kernels on disk. It is only a cache: whatever fails here costs a compilation.

Numba's own store is replaced. It notices edits to one file only, trusts what it reads, and writes
an index before the kernel, so a full disk or a second process can leave it naming the wrong one.
"""

import contextlib
import functools
import inspect
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import xxhash
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from gputree.kernels.jit.events import before_compiling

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


def _folder_of(function: Callable[..., Any]) -> Path:
    return Path(inspect.getfile(function)).resolve().parent


def _announce_misses(cache: Any, backend: str, is_kept: bool) -> None:
    load = cache.load_overload

    def load_or_announce(*arguments: Any) -> Any:
        if (kernel := load(*arguments)) is None:
            before_compiling(backend, is_kept)
        return kernel

    cache.load_overload = load_or_announce


def cache_on_disk(dispatcher: Any, backend: str, compiler: str = "") -> None:
    """`compiler` is the version of any beside Numba."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no folder is writable, so the kernel compiles in each process
        _announce_misses(dispatcher._cache, backend, False)
        return
    cache, stamp = dispatcher._cache, _stamp(backend, _folder_of(dispatcher.py_func))
    _announce_misses(cache, backend, True)
    prefix = Path(cache.cache_path, cache._impl.filename_base)
    cache._cache_file = _Store(prefix, stamp + compiler.encode())
    save = cache.save_overload

    def save_if_possible(*arguments: Any) -> None:
        with contextlib.suppress(OSError):
            save(*arguments)

    cache.save_overload = save_if_possible


class Notes:
    """Numbers that are kept with the kernels of a function's folder, and go stale when those do."""

    def __init__(self, function: Callable[..., Any], backend: str) -> None:
        self._known = dict[str, float]()
        self._store: _Store | None = None
        with contextlib.suppress(RuntimeError):  # no folder is writable
            prefix = Path(FunctionCache(function).cache_path, "notes")
            self._store = _Store(prefix, _stamp(backend, _folder_of(function)))

    def __getitem__(self, name: str) -> float:
        """0 at first. Another process may have raised it."""
        stored = self._store.load(name) if self._store else None
        return max(self._known.get(name, 0.0), stored or 0.0)

    def raise_to(self, name: str, value: float) -> None:
        if value > self._known.get(name, 0.0):
            self._known[name] = value
            with contextlib.suppress(OSError):
                if self._store and value > (self._store.load(name) or 0.0):
                    self._store.save(name, value)


def variant(function: Any, *constants: int) -> Any:
    """Name a closure after its constants, which tells it apart in profiles and in the cache."""
    function.__qualname__ += "".join(f"_{constant:d}" for constant in constants)
    return function
