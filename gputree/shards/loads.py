"""Gathers the rows of the nodes that were set aside, and grows those to their leaves.

A *load* is some nodes of one depth, whose rows one task can hold. In one pass every shard copies
out a *piece* for each of many loads, so the table is read about once for each tree.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gputree.growth.assembly import assemble
from gputree.growth.builder import grow_nodes, with_lists
from gputree.growth.setup import balanced_weights
from gputree.kernels.backend import DeviceMemoryError, Subtree
from gputree.kernels.cpu.runner import CpuRunner
from gputree.kernels.host_memory import check_room
from gputree.kernels.job import ROW, Job
from gputree.kernels.node import START, STOP, TREE
from gputree.kernels.runner import Costs, Runner
from gputree.kernels.trees import Nodes, lists_classes
from gputree.shards.pool import Handle, Pass
from gputree.shards.spread import Brief, Spread, job_on
from gputree.shards.table import Binned, Shard

_USED_SHARE = 0.8  # of a task's memory; the rest is for scratch space and the piece in hand
_ORDERING_BYTES = 16  # for each entry, while the pieces are joined
_TABLES_AT_ONCE = 2  # of rows, in the pieces of one pass


class _Piece(NamedTuple):
    raw: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    codes: np.ndarray
    counts: np.ndarray  # int32 (rows)


class _Load(NamedTuple):
    depth: int
    places: np.ndarray
    nodes: np.ndarray
    spans: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """(nodes, shards)"""
        return self.spans[:, :, 1] - self.spans[:, :, 0]

    def some(self, which: list[int]) -> "_Load":
        return _Load(self.depth, self.places[which], self.nodes[which], self.spans[which])


class _Grown(NamedTuple):
    offsets: np.ndarray
    nodes: Nodes
    classes: np.ndarray  # what its leaves list
    weights: np.ndarray


def _costs(runner: Runner, brief: Brief) -> Costs:
    return runner.costs(brief.job)


class Loads:
    def __init__(self, spread: Spread, n_trees: int) -> None:
        self._spread, self._job, self._limits = spread, spread.job, spread.pool.limits
        self.tree_weights = np.zeros(n_trees)
        self._aside: dict[int, list[_Load]] = {}
        [self._costs] = spread.pool.map(Pass("Planning", _costs, [(spread.brief,)], [0]))
        self._row_bytes = spread.table.row_bytes + spread.job.bins.stride
        self._room = int(self._limits.task_bytes * _USED_SHARE)

    def _bytes(self, sizes: np.ndarray, depth: int) -> np.ndarray:
        """What nodes of so many rows take, with the largest subtrees that could grow."""
        rules, entry = self._job.rules, max(self._costs.entry, _ORDERING_BYTES)
        leaves = np.minimum(sizes // rules.min_leaf + 1, 1 << min(rules.max_depth - depth, 31))
        return sizes * (self._row_bytes + entry) + 2 * leaves * self._costs.node

    def fit(self, sizes: np.ndarray, depth: int) -> np.ndarray:
        return self._bytes(sizes, depth) <= self._room

    def set_aside(
        self, nodes: np.ndarray, spans: np.ndarray, depth: int, places: np.ndarray
    ) -> None:
        if len(nodes):
            self._aside.setdefault(depth, []).append(_Load(depth, places, nodes, spans))

    def _packed(self) -> Iterator[_Load]:
        """The largest node first, each into the first load that has room."""
        for depth, parts in self._aside.items():
            waiting = _Load(depth, *map(np.concatenate, list(zip(*parts, strict=True))[1:]))
            needs = self._bytes(waiting.sizes.sum(1), depth)
            room = min(self._room, int(needs.sum()) // self._limits.n_slots)
            left, members = np.full(len(needs), room), dict[int, list[int]]()
            for index in np.argsort(-needs).tolist():
                load = int(np.argmax((left >= needs[index]) | (left == room)))
                left[load] -= needs[index]
                members.setdefault(load, []).append(index)
            yield from map(waiting.some, members.values())

    def grow(self) -> list[Subtree]:
        """Each group of loads is started before the last is waited for, so no worker is idle."""
        subtrees, running = list[Subtree](), deque[tuple[list[_Load], Callable[[], list[_Grown]]]]()
        try:
            for group in self._groups():
                running.append((group, self._start(group)))
                if len(running) > 1:
                    subtrees += self._finished(*running.popleft())
            return subtrees + self._finished(*running.popleft()) if running else subtrees
        finally:
            running.clear()  # an error's traceback would keep those tasks running

    def _finished(self, loads: list[_Load], results: Callable[[], list[_Grown]]) -> list[Subtree]:
        return [*itertools.chain.from_iterable(map(self._subtrees, loads, results()))]

    def _groups(self) -> Iterator[list[_Load]]:
        """The loads that one pass gathers, the largest first."""
        n_rows, loads = self._spread.table.n_rows, list(self._packed())
        most = min(_TABLES_AT_ONCE * n_rows, self._limits.gathered_bytes // self._row_bytes)
        numbers = np.cumsum([load.sizes.sum() for load in loads]) // most
        for _, group in itertools.groupby(zip(numbers, loads, strict=True), lambda pair: pair[0]):
            yield sorted((load for _, load in group), key=lambda load: -load.sizes.sum())

    def _start(self, loads: list[_Load]) -> Callable[[], list[_Grown]]:
        spread, rows = self._spread, np.stack([load.sizes.sum(0) for load in loads])
        givers = np.flatnonzero(rows.any(0)).tolist()
        takers = [np.flatnonzero(rows[:, k]).tolist() for k in givers]
        tasks = [
            (
                spread.table.shards[k],
                spread.binned[k],
                spread.entries[k],
                *(loads[i].spans[:, k] for i in own),
            )
            for k, own in zip(givers, takers, strict=True)
        ]
        work = Pass("Gathering", _copy_out, tasks, rows.sum(0)[givers].tolist())
        pieces: list[list[Handle]] = [[] for _ in loads]
        kept = spread.pool.keep(work, [*map(len, takers)], waits=False)
        for own, handles in zip(takers, kept, strict=True):
            for i, handle in zip(own, handles, strict=True):
                pieces[i].append(handle)
        tasks = [
            (spread.brief, load.depth, load.nodes, load.sizes, self.tree_weights, own)
            for load, own in zip(loads, pieces, strict=True)
        ]
        return spread.pool.start(Pass("Finishing", _grow_load, tasks, rows.sum(1).tolist()))

    def _subtrees(self, load: _Load, grown: _Grown) -> list[Subtree]:
        if lists_classes(self._job):
            classes, weights, used = self._job.lists
            own = slice(used[0], used[0] + len(grown.classes))
            classes[own], weights[own], used[0] = grown.classes, grown.weights, own.stop
            grown = grown._replace(
                nodes=grown.nodes._replace(lists=grown.nodes.lists + np.array([own.start, 0]))
            )
        runs = itertools.starmap(slice, itertools.pairwise(grown.offsets.tolist()))
        return [
            Subtree(load.depth, place, Nodes(*(array[run] for array in grown.nodes)))
            for place, run in zip(load.places.tolist(), runs, strict=True)
        ]


def _copy_out(
    runner: Runner,
    shard: Shard,
    binned: Binned,
    entries: tuple[np.ndarray],
    *loads: np.ndarray,
) -> Iterator[_Piece]:
    """`loads` are the spans of each one's nodes in this shard."""
    for spans in loads:
        own = np.concatenate([entries[0][start:stop] for start, stop in spans.tolist()])
        rows = own & ROW
        yield _Piece(*shard.take(rows), binned.codes.take(rows, 0), (own >> 32).astype(np.int32))


def _joined(pieces: Iterable[_Piece], n_rows: int) -> _Piece:
    """One piece at a time, so that no more than one is held twice."""
    whole, start = list[np.ndarray](), 0
    for piece in pieces:
        if not whole:
            needed = sum(array.nbytes for array in piece) * n_rows // len(piece.raw)
            advice = "No split lay between their bins, so they must be sorted. Limit the depth."
            check_room(needed, f"Gathering {n_rows:,} rows", advice)
            whole = [np.empty((n_rows * bool(len(a)), *a.shape[1:]), a.dtype) for a in piece]
        for k, array in enumerate(piece):
            if array.itemsize > whole[k].itemsize:  # float64 among float32
                whole[k] = whole[k].astype(array.dtype)
            whole[k][start : start + len(array)] = array
        start += len(piece.raw)
    return _Piece(*whole)


def _entries(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The joined rows come a shard at a time, and entries must come a node at a time."""
    firsts = (sizes.T.cumsum().reshape(sizes.T.shape) - sizes.T).T.ravel()
    sizes = sizes.ravel()
    entries = np.repeat(firsts - (sizes.cumsum() - sizes), sizes)
    entries += np.arange(len(entries), dtype=np.int32)
    entries.view(np.int32)[1::2] = counts.take(entries)
    return entries


def _grow_load(
    runner: Runner,
    brief: Brief,
    depth: int,
    nodes: np.ndarray,
    sizes: np.ndarray,
    tree_weights: np.ndarray,
    pieces: Iterable[_Piece],
) -> _Grown:
    job, rules, n = brief.job, brief.job.rules, sizes.sum(1)
    rows = _joined(pieces, int(n.sum()))
    entries, trees, nodes = _entries(rows.counts, sizes), nodes[:, TREE], nodes.copy()
    nodes[:, START], nodes[:, STOP], nodes[:, TREE] = n.cumsum() - n, n.cumsum(), np.arange(len(n))
    shard = Shard(*rows[:3])
    if brief.drawn is not None:
        shard = shard._replace(weights=np.empty(len(entries)))
        for tree, own in zip(trees, np.split(entries & ROW, n.cumsum()[:-1]), strict=True):
            labels = rows.targets[own] + job.targets.edges[:-1]
            shard.weights[own] = balanced_weights(np, brief.drawn[tree], labels)
    job = job._replace(rules=rules._replace(max_depth=rules.max_depth - depth, resumes=depth > 0))
    start = nodes, entries, tree_weights[trees]
    try:
        return _grow_from(runner, job, shard, rows.codes, *start)
    except DeviceMemoryError:  # a node that must be sorted may outgrow any GPU
        pass
    with (host := CpuRunner(1)).running():
        return _grow_from(host, job, shard, rows.codes, *start)


def _grow_from(
    runner: Runner, job: Job, shard: Shard, codes: np.ndarray, nodes: np.ndarray, *start: np.ndarray
) -> _Grown:
    job = job_on(runner, job, shard, codes)
    job = with_lists(runner, job, (nodes[:, STOP] - nodes[:, START]).tolist())
    offsets, grown = assemble(
        runner, job, len(nodes), *grow_nodes(runner.resume(job, nodes, *start))
    )
    used = int(runner.to_host(job.lists.used).sum())
    return _Grown(offsets, grown, *(np.array(runner.to_host(a[:used])) for a in job.lists[:2]))
