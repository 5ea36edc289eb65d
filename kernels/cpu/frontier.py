"""A frontier on the CPU.

It holds the large nodes, whose slots are divided among threads while they are fewer than the
threads. A node that is a small part of the batch is set aside, for one thread to finish.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gputree.kernels.backend import Level, Subtree
from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cpu import scratch, stages
from gputree.kernels.cpu.batch import NO_LARGE_NODES, ROW_VISITS, Batch
from gputree.kernels.cpu.count import stores_histograms
from gputree.kernels.finders.candidates import NO_SCORE, SPLIT_FIELDS, Splits
from gputree.kernels.job import CELLS
from gputree.kernels.node import NODE_FIELDS, OPEN, SPLIT, START, STATE, STOP, Totals
from gputree.kernels.trees import empty_nodes

STORED_BYTES = 16 << 20  # of a level's histograms; the search counts any others as it goes
_SCAN_VISITS = 3  # what scanning one stored sum costs


class Parent(NamedTuple):
    """What subtraction needs of a split node."""

    scaling: list[float]
    histograms: np.ndarray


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
        self._batch.run(stage, NO_LARGE_NODES._replace(**known, **arrays), self._out, visits)

    def _parts(self, visits: np.ndarray) -> int:
        """So that no part is more than a thread's share, given each node's work."""
        total = max(1, int(visits.sum()))
        wanted = -(-self._batch.threads.count(total) * int(visits.max()) // total)
        return max(1, min(wanted, self._batch.job.rules.max_features))

    def describe(self) -> Totals:
        totals = scratch.empty_totals(self._batch.job, len(self), self._batch.tree_weights)
        self._run(stages.DESCRIBE, self._sizes.sum() * ROW_VISITS / 2, totals=totals)
        self._totals = totals
        return totals

    def _derived(self, is_open: np.ndarray, scalings: list[Any]) -> list[tuple[int, int, Parent]]:
        """The nodes that are their parent less their smaller sibling, with those two."""
        found, larger = [], dict[int, int]()
        for index in np.flatnonzero(is_open).tolist() if self._parents else ():
            pair = self._places[index] >> 1
            first, parent = larger.setdefault(pair, index), self._parents[pair]
            if first != index and scalings[first] == scalings[index] == parent.scaling:
                found.append((first, index, parent))
        return found

    def count(self, totals: Totals) -> np.ndarray:
        job, size = self._batch.job, histogram_size(self._batch.job)
        n_stored = min(job.rules.max_features, STORED_BYTES // (8 * size * len(self)))
        is_short = self._sizes[0] < CELLS and n_stored < job.rules.max_features  # saves no work
        if not stores_histograms(job.bins) or job.rules.sort_always or is_short:
            n_stored = 0
        stored, scalings = (
            np.empty((len(self), n_stored * size), np.int64),
            totals.scalings.tolist(),
        )
        counted = (self._nodes[:, STATE] == OPEN).view(np.uint8)
        subtracts = n_stored == job.bins.n_features
        derived = self._derived(counted, scalings) if subtracts else []
        counted[[index for index, _, _ in derived]] = 0
        visits = self._sizes * counted * (n_stored * self._batch.slot_visits)
        arrays = {"totals": totals, "counted": counted, "stored": stored, "n_stored": n_stored}
        self._run(stages.COUNT, visits.sum(), self._parts(visits), **arrays)
        for index, sibling, parent in derived:
            np.subtract(parent.histograms, stored[sibling], out=stored[index])
        self._as_parents = list(map(Parent, scalings, stored)) if subtracts else []
        return stored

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

    def partition(self, splits: Splits) -> tuple[Level, "CpuFrontier"]:
        children = np.empty((2 * len(self), NODE_FIELDS), np.int64)
        split = self._nodes[:, STATE] == SPLIT
        visits = self._sizes[split].sum() * ROW_VISITS / 2
        self._run(stages.PARTITION, visits, totals=self._totals, chosen=splits, children=children)
        parents = list(compress(self._as_parents, split))
        below = CpuFrontier(self._batch, children[split.repeat(2)], self._depth + 1, parents)
        return Level(self._out, self._places, self._places[split]), below

    def finish(self) -> list[Subtree]:
        return self._batch.finish()
