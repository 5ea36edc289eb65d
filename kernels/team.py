"""What portable code may ask of the threads that share one task.

A team is a warp of 32 lanes on the GPU, and a single lane on the CPU, where all of this compiles
to nothing. Every lane must reach each call but `lane`, `lanes`, `add` and `raise_to`. The bodies
here are the CPU's; `cuda.warp` has the GPU's.
"""

from gputree.kernels.jit.portable import on_cpu, portable
from gputree.kernels.table import Array


@on_cpu
def lane() -> int:
    return 0


@on_cpu
def lanes() -> int:
    return 1


@on_cpu
def sync() -> None:
    """Make each lane's stores visible to the others."""


@on_cpu
def running_sum(before: int, value: int, long: bool) -> tuple[int, int]:
    """`before` plus the values up to this lane's, and plus all of them; see `add` for `long`."""
    return before + value, before + value


@on_cpu
def total(value: int) -> int:
    return value


@on_cpu
def greatest(value: int) -> int:
    return value


@on_cpu
def winner(score: float, position: int) -> tuple[float, int]:
    """The highest score, and the lowest position that has it."""
    return score, position


@on_cpu
def tally(flag: bool) -> tuple[int, int]:
    """How many earlier lanes raise the flag, and how many do in all."""
    return 0, 1 if flag else 0


@on_cpu
def add(sums: Array, index: int, amount: int, long: bool) -> None:
    """Add to an int64 that other lanes or teams share. Unless `long`, it stays under 2**31."""
    sums[index] += amount


@on_cpu
def raise_to(maxima: Array, index: int, value: int) -> None:
    maxima[index] = max(maxima[index], value)


@portable
def add_total(sums: Array, index: int, amount: int, long: bool) -> None:
    """`add` the lanes' amounts, as one."""
    amount = total(amount)
    if lane() == 0:
        add(sums, index, amount, long)
