"""What portable code may ask of the threads that share one task.

A team is a warp of 32 lanes on the GPU, and a single lane on the CPU, where all of this compiles
to nothing. Every lane must reach each call but `lane`, `lanes`, `add` and `raise_to`. The bodies
here are the CPU's; `cuda.warp` has the GPU's.
"""

from typing import Any

from gputree.kernels.portable import for_cpu
from gputree.kernels.table import Array


def _alone(function: Any) -> Any:
    return for_cpu(function)(function)


@_alone
def lane() -> int:
    return 0


@_alone
def lanes() -> int:
    return 1


@_alone
def sync() -> None:
    """Make each lane's stores visible to the others."""


@_alone
def running_sum(before: int, value: int, wide: bool) -> tuple[int, int]:
    """`before` plus the values up to this lane's, and plus all of them; see `add` for `wide`."""
    return before + value, before + value


@_alone
def total(value: int) -> int:
    return value


@_alone
def greatest(value: int) -> int:
    return value


@_alone
def winner(score: float, position: int) -> tuple[float, int]:
    """The highest score, and the lowest position that has it."""
    return score, position


@_alone
def tally(flag: bool) -> tuple[int, int]:
    """How many earlier lanes raise the flag, and how many do in all."""
    return 0, 1 if flag else 0


@_alone
def add(sums: Array, index: int, amount: int, wide: bool) -> None:
    """Add to an int64 that other lanes or teams share. Unless `wide`, it stays under 2**31."""
    sums[index] += amount


@_alone
def raise_to(maxima: Array, index: int, value: int) -> None:
    maxima[index] = max(maxima[index], value)
