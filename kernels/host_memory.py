"""Refuses work that the host's memory cannot hold, where the system would kill the process."""

import contextlib
from pathlib import Path

SMALL_BYTES = 64 << 20  # so little is taken without asking
# A container's own limit, under each version of cgroups. psutil sees only the machine's.
_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    import psutil

    free = psutil.virtual_memory().available + psutil.swap_memory().free
    for path in _LIMITS:
        with contextlib.suppress(OSError, ValueError):  # there is none, or it is "max"
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return max(0, free)


def check_room(needed: int, what: str, advice: str) -> None:
    if needed > SMALL_BYTES and needed > (free := free_bytes()):
        raise MemoryError(
            f"{what} would take {needed:,} more bytes of memory, and {free:,} bytes are free. "
            f"{advice}"
        )


def check_room_for_trees(needed: int, what: str) -> None:
    advice = "Use fewer trees, or limit their size with min_samples_leaf, max_depth or max_samples."
    check_room(needed, what, advice)
