"""Sorts one node's raw values: a merge sort with no unpredictable branch."""

from gputree.kernels.columns import histograms
from gputree.kernels.columns.values import ordinal_at
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_cpu, on_cpu
from gputree.kernels.job import ROW, Job
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work


@on_cpu
def _merge(source: Array, target: Array, n: int, start: int, middle: int, stop: int) -> None:
    """Ordinals come first in each buffer, and their entries `n` further on."""
    low, high, out = start, middle, start
    if middle - start == stop - middle:
        # Equal runs merge from both ends at once, which needs no test for a run's end.
        last_low, last_high = middle - 1, stop - 1
        for i in range(middle - start):
            takes_high = source[high] < source[low]
            taken = choose(takes_high, high, low)
            target[start + i], target[n + start + i] = source[taken], source[n + taken]
            low, high = low + 1 - takes_high, high + takes_high
            takes_low = source[last_high] < source[last_low]
            taken = choose(takes_low, last_low, last_high)
            target[stop - 1 - i], target[n + stop - 1 - i] = source[taken], source[n + taken]
            last_low, last_high = last_low - takes_low, last_high - 1 + takes_low
        return
    while low < middle and high < stop:
        takes_high = source[high] < source[low]
        taken = choose(takes_high, high, low)
        target[out], target[n + out] = source[taken], source[n + taken]
        low, high, out = low + 1 - takes_high, high + takes_high, out + 1
    rest = low if low < middle else high
    for i in range(stop - out):
        target[out + i], target[n + out + i] = source[rest + i], source[n + rest + i]


@for_cpu(histograms.sort_entries)
def _sort_entries(job: Job, node: Node, work: Work, feature: int) -> tuple[Array, Array]:
    n = node.n
    source = work.own.sorting
    for i in range(n):
        source[i] = ordinal_at(job.bins, node.entries[i] & ROW, feature)
        source[n + i] = node.entries[i]
    return merge_sort(source, n)


@on_cpu
def merge_sort(source: Array, n: int) -> tuple[Array, Array]:
    """Sort `n` ordinals, and the `n` numbers after them alike. As much again must be spare."""
    target, width = at(source, 2 * n), 1
    while width < n:
        for start in range(0, n, 2 * width):
            _merge(source, target, n, start, min(start + width, n), min(start + 2 * width, n))
        source, target, width = target, source, 2 * width
    return source, at(source, n)
