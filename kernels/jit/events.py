"""Tells a user at a terminal why nothing seems to happen."""

import sys
import threading

_NAMES = {"cpu": "CPU", "cuda": "GPU"}
_unsaid = {backend: threading.Lock() for backend in _NAMES}


def tell_terminal(message: str) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print(message, file=sys.stderr, flush=True)


def before_compiling(backend: str, is_kept: bool) -> None:
    """Speaks once in a process for each backend."""
    if _unsaid[backend].acquire(blocking=False):
        kept = "They are cached, so later runs start sooner."
        lost = "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder."
        tell_terminal(
            f"gputree is compiling {_NAMES[backend]} kernels. {kept if is_kept else lost}"
        )
