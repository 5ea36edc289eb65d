"""`team` and the float primitives on the GPU, where a team is a warp."""

from typing import Any

import numpy as np

from gputree.kernels import floats, team
from gputree.kernels.jit.cuda import atomic_max, cuda, libdevice, pointer_to, read_lane
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import for_cuda, on_cuda
from gputree.kernels.table import Array

WARP = 32
ALL = 0xFFFFFFFF


@on_cuda
def thread_number() -> int:
    return np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x


@on_cuda
def add_halves(halves: Array, amount: int, long: bool) -> None:
    """A 64-bit add as two of 32, which shared memory does without a compare-and-swap loop."""
    low = np.uint32(amount)
    before = atomic_add(halves, low)
    if long:
        high = np.uint32((amount >> 32) + (np.uint32(before + low) < low))
        if high:
            atomic_add(at(halves, 1), high)


@on_cuda
def ballot(flag: bool) -> int:
    return np.int64(np.uint32(cuda.ballot_sync(ALL, flag)))


@on_cuda
def count_ones(mask: int) -> int:
    return np.int64(cuda.popc(np.uint32(mask)))


@on_cuda
def of_lane(value: int, lane: int) -> int:
    return cuda.shfl_sync(ALL, value, np.int32(lane))


@for_cuda(floats.mul)
def _mul(a: float, b: float) -> float:
    return libdevice.dmul_rn(a, b)


@for_cuda(floats.bits_of)
def _bits_of(value: float) -> int:
    return libdevice.double_as_longlong(value)


@for_cuda(floats.float_of)
def _float_of(bits: int) -> float:
    return libdevice.longlong_as_double(bits)


@for_cuda(team.lane)
def _lane() -> Any:
    return np.int64(read_lane()) & (WARP - 1)


@for_cuda(team.lanes)
def _lanes() -> int:
    return WARP


@for_cuda(team.sync)
def _sync() -> None:
    cuda.syncwarp(ALL)


@for_cuda(team.running_sum)
def _running_sum(before: int, value: int, long: bool) -> tuple[int, int]:
    if long:
        for shift in range(5):
            earlier = cuda.shfl_up_sync(ALL, value, np.int32(1 << shift))
            value += earlier if team.lane() >= 1 << shift else 0
        return before + value, before + of_lane(value, WARP - 1)
    narrow = np.int32(value)
    for shift in range(5):
        sooner = cuda.shfl_up_sync(ALL, narrow, np.int32(1 << shift))
        narrow = np.int32(narrow + sooner) if team.lane() >= 1 << shift else narrow
    return before + narrow, before + of_lane(narrow, WARP - 1)


@for_cuda(team.total)
def _total(value: int) -> int:
    for shift in range(5):
        value += cuda.shfl_xor_sync(ALL, value, np.int32(1 << shift))
    return value


@for_cuda(team.greatest)
def _greatest(value: int) -> int:
    for shift in range(5):
        value = max(value, cuda.shfl_xor_sync(ALL, value, np.int32(1 << shift)))
    return value


@for_cuda(team.winner)
def _winner(score: float, position: int) -> tuple[float, Any]:
    best = score
    for shift in range(5):
        other = cuda.shfl_xor_sync(ALL, best, np.int32(1 << shift))
        best = other if other > best else best
    holders = ballot(score == best)
    if count_ones(holders) == 1:
        return best, np.int64(of_lane(np.int32(position), count_ones(holders - 1)))
    place = np.int32(position if score == best else 2**31 - 1)
    for shift in range(5):
        place = min(place, cuda.shfl_xor_sync(ALL, place, np.int32(1 << shift)))
    return best, np.int64(place)


@for_cuda(team.tally)
def _tally(flag: bool) -> tuple[int, int]:
    mask = ballot(flag)
    return count_ones(mask & ((1 << team.lane()) - 1)), count_ones(mask)


@for_cuda(team.add)
def _add(sums: Array, index: int, amount: int, long: bool) -> None:
    add_halves(pointer_to(at(sums, index), np.uint32), amount, long)


@for_cuda(team.raise_to)
def _raise_to(maxima: Array, index: int, value: int) -> None:
    atomic_max(at(maxima, index), value)
