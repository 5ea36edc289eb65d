"""A frontier on the CPU.

It holds the large nodes, whose rows or slots are divided among threads while they are fewer than
the threads. A node that is a small part of the batch is set aside, for one thread to finish.
"""

from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.backend import Level, Subtree
from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cpu import scratch, spans, stages
from gputree.kernels.cpu.batch import NO_LARGE_NODES, ROW_VISITS, Batch
from gputree.kernels.cpu.count import stores_histograms
from gputree.kernels.finders.candidates import NO_SCORE, SPLIT_FIELDS, Splits
from gputree.kernels.job import CELLS
from gputree.kernels.node import ABOVE, BELOW, NODE_FIELDS, OPEN, SPLIT, START, STATE, STOP, Totals
from gputree.kernels.scaling import LOWEST
from gputree.kernels.trees import empty_nodes

STORED_BYTES = 16 << 20  # of a level's histograms; the search counts any others as it goes
_SPAN_SUMS = 1 << 16  # at most, in the histograms of a span
_HALF_ROW = ROW_VISITS // 2
_SCAN_VISITS = 3  # what scanning one stored sum costs


class Parent(NamedTuple):
    """What a split node hands down."""

    scaling: list[float]
    histograms: np.ndarray | None


def _of_spans(totals: Totals, cut: spans.Spans) -> Totals:
    return Totals._make([*(array[cut.owners] for array in totals[:3]), totals.tree_weights])


class CpuFrontier:
    def __init__(self, batch: Batch, nodes: np.ndarray, depth: int, parents: list[Parent]) -> None:
        """`nodes` are all that there are at this depth, by place."""
        sizes = nodes[:, STOP] - nodes[:, START]
        order, n_large = np.argsort(-sizes), np.count_nonzero(sizes > batch.subtree_rows)
        batch.set_aside(nodes[order[n_large:]], depth, order[n_large:])
        self._batch, self._places, self._parents = batch, order[:n_large], parents
        if n_large:
            self._nodes, self._sizes = nodes[self._places], sizes[self._places]
            self._depth, self._out = depth, empty_nodes(np, batch.job, n_large)

    def __len__(self) -> int:
        return len(self._places)

    def _run(self, stage: int, visits: float, n_parts: int = 1, **arrays: Any) -> None:
        known = {"nodes": self._nodes, "depth": self._depth, "n_parts": n_parts}
        self._batch.run(stage, NO_LARGE_NODES._replace(**known | arrays), self._out, visits)

    def _spans(self, visits: np.ndarray, suits: bool = True) -> spans.Spans:
        """Given each node's work."""
        n_threads = (
            self._batch.threads.count(visits.sum()) if suits and self._batch.has_spans else 1
        )
        return spans.cut(self._nodes, visits, n_threads)

    def _parts(self, visits: np.ndarray) -> int:
        """So that no part is more than a thread's share, given each node's work."""
        total = max(1, int(visits.sum()))
        wanted = -(-self._batch.threads.count(total) * int(visits.max()) // total)
        return max(1, min(wanted, self._batch.job.rules.max_features))

    def _sum_spans(self, totals: Totals, cut: spans.Spans) -> None:
        """Leave totals for `describe` to inherit: in a parent's scaling, or a root's own."""
        own, visits = _of_spans(totals, cut), self._sizes.sum() * _HALF_ROW
        if self._parents:
            own.scalings[:] = [self._parents[p >> 1].scaling for p in self._places[cut.owners]]
        elif self._batch.job.channels.long:
            own.extremes[:] = LOWEST
            self._run(stages.MEASURE, visits, nodes=cut.nodes, totals=own)
            own.extremes[:] = cut.merge(np.maximum, own.extremes)[cut.owners]
        self._run(stages.SUM, visits, nodes=cut.nodes, totals=own, inherits=bool(self._parents))
        totals.scalings[:], totals.sums[:] = own.scalings[cut.firsts], cut.merge(np.add, own.sums)

    def describe(self) -> Totals:
        job, visits = self._batch.job, self._sizes * _HALF_ROW
        totals = self._totals = scratch.empty_totals(job, len(self), self._batch.tree_weights)
        cut = self._spans(visits)
        if inherits := len(cut.nodes) > len(self):
            self._sum_spans(totals, cut)
        # A node that needs a scaling of its own is summed again.
        further = visits.sum() * (job.channels.long or not inherits)
        self._run(stages.DESCRIBE, further, totals=totals, inherits=inherits)
        return totals

    def _derived(self, is_open: np.ndarray, scalings: list[Any]) -> list[tuple[int, int, Parent]]:
        """The nodes that are their parent less their smaller sibling, with those two."""
        found, larger = [], dict[int, int]()
        for index in np.flatnonzero(is_open).tolist() if self._parents else ():
            pair = self._places[index] >> 1
            first, parent = larger.setdefault(pair, index), self._parents[pair]
            is_same = scalings[first] == scalings[index] == parent.scaling
            if first != index and is_same and parent.histograms is not None:
                found.append((first, index, parent))
        return found

    def count(self, totals: Totals) -> np.ndarray:
        job, size = self._batch.job, histogram_size(self._batch.job)
        n_stored = min(job.rules.max_features, STORED_BYTES // (8 * size * len(self)))
        is_short = self._sizes[0] < CELLS and n_stored < job.rules.max_features  # saves no work
        if not stores_histograms(job.bins) or job.rules.sort_always or is_short:
            n_stored = 0
        scalings, counted = totals.scalings.tolist(), (self._nodes[:, STATE] == OPEN).view(np.uint8)
        subtracts = n_stored == job.bins.n_features
        derived = self._derived(counted, scalings) if subtracts else []
        counted[[index for index, _, _ in derived]] = 0
        stored = self._count(totals, counted, n_stored)
        for index, sibling, parent in derived:
            np.subtract(parent.histograms, stored[sibling], out=stored[index])
        self._as_parents = list(map(Parent, scalings, stored if subtracts else repeat(None)))
        return stored

    def _count(self, totals: Totals, counted: np.ndarray, n_stored: int) -> np.ndarray:
        """By spans where histograms are small beside them, as parts would each read every row."""
        size = n_stored * histogram_size(self._batch.job)
        visits = self._sizes * counted * (n_stored * self._batch.slot_visits)
        cut = self._spans(visits, 0 < size <= _SPAN_SUMS)
        stored = np.empty((len(cut.nodes), size), np.int64)
        n_parts = self._parts(visits) if len(cut.nodes) == len(self) else 1
        arrays = {
            "nodes": cut.nodes,
            "counted": counted[cut.owners],
            "totals": _of_spans(totals, cut),
        }
        self._run(stages.COUNT, visits.sum(), n_parts, **arrays, stored=stored, n_stored=n_stored)
        return cut.merge(np.add, stored)

    def _empty_splits(self, count: int) -> Splits:
        sets = np.empty((count, self._batch.job.bins.set_words), np.uint32)
        return Splits(np.zeros((count, SPLIT_FIELDS), np.int64), sets)

    def search(self, totals: Totals, histograms: np.ndarray) -> Splits:
        job, slot_visits = self._batch.job, self._batch.slot_visits
        n_stored = histograms.shape[1] // histogram_size(job)
        visits = self._sizes * ((job.rules.max_features - n_stored) * slot_visits)
        visits += self._sizes * self._batch.fine_visits + _SCAN_VISITS * histograms.shape[1]
        n_parts = self._parts(visits)
        parts, chosen = self._empty_splits(len(self) * n_parts), self._empty_splits(len(self))
        arrays = {"totals": totals, "stored": histograms, "n_stored": n_stored, "parts": parts}
        self._run(stages.SEARCH, visits.sum(), n_parts, **arrays)
        # A node whose parts found nothing goes on to its later slots, and then to a sort.
        stuck = (parts.fields[:, 0].view(np.float64).reshape(-1, n_parts) == NO_SCORE).all(1)
        further = self._sizes[stuck].sum() * job.bins.n_features * (slot_visits + 7.0)
        self._run(stages.CHOOSE, further, n_parts, **arrays, chosen=chosen)
        return chosen

    def _move(self, splits: Splits, split: np.ndarray) -> np.ndarray:
        """Returns how many of each node's rows went left."""
        visits = self._sizes * split * _HALF_ROW
        cut = self._spans(visits)
        moved, chosen = np.zeros(len(cut.nodes), np.int64), Splits(*(a[cut.owners] for a in splits))
        self._run(stages.MOVE, visits.sum(), nodes=cut.nodes, chosen=chosen, n_left=moved)
        if cut.nodes is self._nodes:
            return moved
        neighbours, n_left = slice(BELOW, ABOVE + 1), cut.merge(np.add, moved)
        self._nodes[:, neighbours] = cut.merge(np.maximum, cut.nodes[:, neighbours])
        swaps = spans.swaps(cut, moved, self._nodes[:, START] + n_left)
        self._run(stages.SWAP, swaps[:, 2].sum(), swaps=swaps)
        return n_left

    def partition(self, splits: Splits) -> tuple[Level, "CpuFrontier"]:
        children = np.empty((2 * len(self), NODE_FIELDS), np.int64)
        split = self._nodes[:, STATE] == SPLIT
        arrays = {"totals": self._totals, "chosen": splits, "children": children}
        self._run(stages.BRANCH, 0, **arrays, n_left=self._move(splits, split))
        parents = list(compress(self._as_parents, split))
        below = CpuFrontier(self._batch, children[split.repeat(2)], self._depth + 1, parents)
        return Level(self._out, self._places, self._places[split]), below

    def finish(self) -> list[Subtree]:
        return self._batch.finish()
