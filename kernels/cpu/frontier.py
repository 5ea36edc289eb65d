"""A frontier on the CPU.

Large nodes advance a level at a time, and share their features among threads while they are
fewer than the threads. Once a node is a small part of the batch, one thread finishes it.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from gputree.kernels import fixed_point, rng, summary
from gputree.kernels.backend import Level, Subtrees, empty_nodes
from gputree.kernels.cpu import grow
from gputree.kernels.cpu.histogram import TILE, Scratch
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.job import CELLS, KEY, SMALL, START, STOP, Job, Nodes, Work
from gputree.kernels.scan import NO_SCORE

FINISH_ROWS = 1 << 20
FINISH_BYTES = 1 << 28  # of address space for the nodes that a subtree might have
MIN_TASK_ROWS = 2048
TASKS_PER_THREAD = 6
TABLE_BYTES = 256 << 10  # of the tables filled in one pass; they should fit the second-level cache
STORED_BYTES = 16 << 20  # of histograms that a thread keeps for subtraction
SUBTRACT_ROWS = 1024  # for each channel


@dataclasses.dataclass
class Found:
    """The outcome of one task."""

    score: float
    groups: np.ndarray
    sizes: np.ndarray
    nodes: Nodes


@dataclasses.dataclass
class Batch:
    job: Job
    kernel: Callable[[Job, Work, grow.Task, Nodes], None]
    threads: Threads
    entries: np.ndarray
    tree_weights: np.ndarray
    task_rows: int  # how many rows make a task

    def run(
        self, action: int, nodes: np.ndarray, depth: int, slots: range, found: Found | None = None
    ) -> Found:
        job = self.job
        sizes = (nodes[:, STOP] - nodes[:, START]).tolist()
        rows, levels = max(sizes), job.max_depth - depth
        leaves = sum(min(n // job.min_leaf + 1, 1 << min(levels, 31)) for n in sizes)
        room = 2 * leaves if action == grow.FINISH else 1
        found = found or Found(
            NO_SCORE,
            np.empty(job.words, np.uint32),
            np.zeros(len(nodes), np.int64),
            empty_nodes(np, job, room),
        )
        subtract_rows = SUBTRACT_ROWS * job.n_channels
        histogram = job.n_features * CELLS * job.n_channels
        subtracts = job.max_features == job.n_features and not job.sort_always
        subtracts &= action == grow.FINISH and rows > subtract_rows
        n_stored = min(32, STORED_BYTES // (8 * histogram)) if subtracts else 0
        frame = fixed_point.frame_size(job)
        task = grow.Task(
            action=action,
            nodes=nodes,
            count=len(nodes),
            depth=depth,
            first_slot=slots.start,
            stop_slot=slots.stop,
            score=np.array([found.score]),
            sizes=found.sizes,
            entries=self.entries,
            tree_weights=self.tree_weights,
            spare=np.empty(rows + 1, np.int64),
            pending=np.empty((min(room, levels) + 2, grow.PENDING_FIELDS), np.int64),
            ranges=np.empty(frame, np.int64),
            frame=np.empty(frame),
            sums=np.empty(summary.sums_size(job), np.int64),
            groups=found.groups,
            n_stored=n_stored,
            stored_frames=np.empty(n_stored * frame),
            subtract_rows=subtract_rows,
        )
        self.kernel(job, self._work(rows, n_stored * histogram), task, found.nodes)
        found.score = task.score[0]
        return found

    def _work(self, rows: int, stored: int) -> Work:
        job = self.job
        group = min(job.max_features, max(1, TABLE_BYTES // (8 * CELLS * job.n_channels)))
        own = Scratch(
            cancelled=self.threads.cancelled,
            group=group,
            features=np.empty(group, np.int64),
            places=np.empty(TILE, np.int64),
            channels=np.empty(TILE * job.n_shares, np.int64),
            amounts=np.empty(TILE * job.n_shares, np.int64),
            small_codes=np.empty(group * SMALL, np.uint8),
            small_values=np.zeros(SMALL),
            stored=np.empty(stored, np.int64),
            in_use=np.empty(1, np.int64),
            sorting=np.empty(4 * rows * job.bins.any_coarse, np.int64),
        )
        return Work(
            table=np.zeros(group * CELLS * job.n_channels, np.int64),
            seen=np.zeros(group * CELLS, np.uint8),
            cells=np.empty(CELLS, np.int32),
            arranged=np.empty(CELLS, np.int32),
            keys=np.empty(CELLS),
            rows=np.empty(CELLS, np.int32),
            present=np.empty(job.n_channels, np.int32),
            factors=np.empty(job.n_channels),
            carry=np.empty(job.n_channels, np.int64),
            own=own,
        )


class CpuFrontier:
    def __init__(self, batch: Batch, nodes: np.ndarray, depth: int) -> None:
        self._batch, self._nodes, self._depth = batch, nodes, depth
        self._sizes = (nodes[:, STOP] - nodes[:, START]).tolist()
        self._large = [i for i, n in enumerate(self._sizes) if n > batch.task_rows]
        self._found: dict[int, Found] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def _run(
        self, action: int, places: list[int], slots: range, found: Found | None = None
    ) -> Found:
        return self._batch.run(action, self._nodes[places], self._depth, slots, found)

    def search(self) -> None:
        """Only nodes that several threads share need this; `partition` searches the rest."""
        job, threads = self._batch.job, self._batch.threads
        total = sum(self._sizes[i] for i in self._large)
        parts = []
        for i in self._large:
            count = min(job.max_features, round(threads.count * self._sizes[i] / total))
            if count > 1:
                edges = [job.max_features * k // count for k in range(count + 1)]
                parts += [(i, range(edges[k], edges[k + 1])) for k in range(count)]
        results = threads.map(lambda part: self._run(grow.SEARCH, [part[0]], part[1]), parts)
        for (i, _), found in zip(parts, results, strict=True):
            if i not in self._found or found.score > self._found[i].score:
                self._found[i] = found

    def _split(self, i: int) -> Found:
        job, found = self._batch.job, self._found.get(i)
        return self._run(
            grow.SPLIT, [i], range(job.max_features if found else 0, job.n_features), found
        )

    def _finish(self, places: list[int]) -> Subtrees:
        found = self._run(grow.FINISH, places, range(self._batch.job.n_features))
        for array in found.nodes:
            array.resize((found.sizes.sum(), *array.shape[1:]), refcheck=False)
        return Subtrees(np.array(places), found.sizes, found.nodes)

    def _small_groups(self) -> list[list[int]]:
        groups: list[list[int]] = []
        rows = math.inf
        for i, n in enumerate(self._sizes):
            if n <= self._batch.task_rows:
                if rows + n > self._batch.task_rows:
                    groups, rows = [*groups, []], 0
                groups[-1].append(i)
                rows += n
        return groups

    def partition(self) -> tuple[Level, "CpuFrontier"]:
        batch = self._batch
        large = sorted(self._large, key=self._sizes.__getitem__, reverse=True)
        splits = [batch.threads.start(self._split, i) for i in large]
        subtrees = [batch.threads.start(self._finish, group) for group in self._small_groups()]
        nodes = empty_nodes(np, batch.job, len(self))
        parents, children = [], []
        for i, wait in zip(large, splits, strict=True):
            found = wait()
            for array, row in zip(nodes, found.nodes, strict=True):
                array[i] = row[0]
            if n_left := found.sizes[0]:
                pair = self._nodes[[i, i]]
                pair[0, STOP] = pair[1, START] = pair[0, START] + n_left
                pair[:, KEY] = rng.derive_all(pair[:, KEY], np.array([rng.LEFT, rng.RIGHT]))
                parents.append(i)
                children.append(pair)
        below = np.concatenate(children) if children else self._nodes[:0]
        level = Level(nodes, np.array(parents, np.int64), subtrees)
        return level, CpuFrontier(batch, below, self._depth + 1)
