"""Cuts large nodes into *spans* of rows, so that threads can share a node.

To a kernel a span is a node like any other, with its owner's fields but for its start and stop.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels.node import START, STOP

LEAST_ROWS = 1 << 14


class Spans(NamedTuple):
    nodes: np.ndarray  # int64 (spans, NODE_FIELDS)
    owners: np.ndarray  # (spans)
    firsts: np.ndarray  # (nodes): each one's first span

    def merge(self, how: np.ufunc, values: np.ndarray) -> np.ndarray:
        """From a value for each span to one for each node."""
        if len(self.firsts) == len(self.owners):
            return values
        out = np.empty((len(self.firsts), *values.shape[1:]), values.dtype)
        for index, part in enumerate(np.split(values, self.firsts[1:])):
            out[index] = how.reduce(part)  # `reduceat` is slow down columns
        return out


def cut(nodes: np.ndarray, work: np.ndarray, n_threads: int) -> Spans:
    """So that no span has much more than half a thread's share of the nodes' work."""
    sizes = nodes[:, STOP] - nodes[:, START]
    if n_threads == 1 or sizes[0] < 2 * LEAST_ROWS:
        return Spans(nodes, *[np.arange(len(nodes))] * 2)
    wanted = -(-2 * n_threads * work // max(1, work.sum()))
    counts = np.maximum(1, np.minimum(wanted, sizes // LEAST_ROWS))
    owners, firsts = np.arange(len(nodes)).repeat(counts), counts.cumsum() - counts
    spans, numbers = nodes[owners], np.arange(len(owners)) - firsts[owners]
    spans[:, STOP] = spans[:, START] + sizes[owners] * (numbers + 1) // counts[owners]
    spans[:, START] += sizes[owners] * numbers // counts[owners]
    return Spans(spans, owners, firsts)


def swaps(spans: Spans, n_left: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """Each span has its left rows first. These swaps bring all of a node's before its middle.

    They are int64 (swaps, 3): two places among the entries, and how many follow from each.
    """
    start, stop, middle = spans.nodes[:, START], spans.nodes[:, STOP], middles[spans.owners]
    turn = start + n_left
    # Strays on either side are numbered in order. A node has as many on one as on the other.
    rights = np.maximum(0, np.minimum(stop, middle) - turn).cumsum()
    lefts = np.maximum(0, turn - np.maximum(start, middle)).cumsum()
    ends = np.unique(np.concatenate([[0], rights, lefts]))
    right, left = rights.searchsorted(ends[1:]), lefts.searchsorted(ends[1:])
    early = np.minimum(stop, middle)[right] - rights[right] + ends[:-1]
    return np.stack([early, turn[left] - lefts[left] + ends[:-1], np.diff(ends)], axis=1)
