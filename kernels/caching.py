"""Keeps compiled kernels on disk, keyed on every source file that they may call into."""

import contextlib
import functools
import hashlib
import inspect
from pathlib import Path
from typing import Any


@functools.cache
def _digest(folder: Path) -> str:
    sources = sorted({*Path(__file__).resolve().parent.glob("*.py"), *folder.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def cache_on_disk(dispatcher: Any) -> None:
    # Numba raises where no folder is writable; the kernel then compiles in each process.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        # Numba's own stamp covers one file, so an edited callee would leave a stale kernel.
        folder = Path(inspect.getfile(dispatcher.py_func)).resolve().parent
        dispatcher._cache._cache_file._source_stamp = _digest(folder)


def variant(function: Any, *constants: int) -> Any:
    """Give a closure its own cache file: processes that write variants to one can mix them up."""
    function.__qualname__ += "".join(f"_{constant:d}" for constant in constants)
    return function
