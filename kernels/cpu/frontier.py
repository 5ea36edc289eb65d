"""A frontier on the CPU.

Large nodes advance a level at a time, and share their features among threads while they are
fewer than the threads. A node that is a small part of the batch is set aside, and after the last
level one thread grows it to its leaves.
"""

import numpy as np

from gputree.kernels import rng
from gputree.kernels.backend import Level, Subtree, empty_nodes, record_bytes
from gputree.kernels.cpu import grow, scratch
from gputree.kernels.cpu.grow import CHUNK, DEPTH, FIRST_SLOT, PLACE, RESULT, SCORE, STOP_SLOT
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.job import KEY, START, STOP, Job, Nodes, Work
from gputree.kernels.profiles import profile_of

FINISH_ROWS = 1 << 20
FINISH_BYTES = 1 << 28  # of address space for the nodes that a subtree might have
TASKS_PER_THREAD = 4
_ROW_VISITS = 6  # what summing and moving a row costs, in cell visits


class Batch:
    def __init__(self, job: Job, threads: Threads, entries: np.ndarray, sizes: np.ndarray) -> None:
        self.job, self.threads, self.entries = job, threads, entries
        self.kernel, self.tree_weights = grow.grower(profile_of(job)), np.empty(len(sizes))
        total, self.levels = int(sizes.sum()), min(job.max_depth, int(sizes.max()).bit_length() + 8)
        n_threads = threads.count(self.work(total) * self.levels)
        share = total // (TASKS_PER_THREAD * n_threads) if n_threads > 1 else total
        self.most_nodes = FINISH_BYTES // record_bytes(job)
        self.task_rows = min(share, FINISH_ROWS, self.most_nodes * job.min_leaf // 2)
        self.set_aside: list[tuple[np.ndarray, list[Subtree]]] = []
        self._scratch: dict[int, tuple[Work, grow.Room]] = {}

    def work(self, rows: int) -> float:
        """The cell visits of one level."""
        job = self.job
        each = job.max_features * (1 + job.n_channels // 8 + 7 * job.sort_always)
        return rows * (each + _ROW_VISITS)

    def _scratch_of(self, thread: int, rows: int) -> tuple[Work, grow.Room]:
        if thread not in self._scratch or len(self._scratch[thread][1].spare) <= rows:
            levels = min(self.job.max_depth, self.task_rows + 1)
            self._scratch[thread] = scratch.allocate(self.job, rows, levels, self.threads.cancelled)
        return self._scratch[thread]

    def _stage(self, action: int, items: np.ndarray, groups: np.ndarray) -> grow.Stage:
        cursor = np.zeros(1, np.int64)
        return grow.Stage(
            action, items, len(items), groups, cursor, self.entries, self.tree_weights
        )

    def advance(
        self, action: int, items: np.ndarray, groups: np.ndarray, out: Nodes, work: float
    ) -> None:
        stage, rows = (
            self._stage(action, items, groups),
            int((items[:, STOP] - items[:, START]).max()),
        )

        def run(thread: int) -> None:
            self.kernel(self.job, *self._scratch_of(thread, rows), stage, out, 0, 0)

        self.threads.together(run, min(len(items), self.threads.count(work)), work)

    def finish(self) -> None:
        """Grow what was set aside, the largest first, and hand each subtree to its level."""
        job, items = self.job, np.concatenate([some for some, _ in self.set_aside])
        owners = [subtrees for some, subtrees in self.set_aside for _ in range(len(some))]
        order = np.argsort(items[:, START] - items[:, STOP])
        items = items[order]
        places, sizes = items[:, PLACE].tolist(), items[:, STOP] - items[:, START]
        rooms = 2 * np.minimum(sizes // job.min_leaf + 1, 1 << min(job.max_depth, 31))
        largest, work = int(rooms[0]), self.work(int(sizes.sum())) * self.levels
        n_threads = min(len(items), self.threads.count(work))
        slack = min(int(rooms[1:].sum()) // n_threads, self.most_nodes)
        stage = self._stage(grow.FINISH, items, np.empty((len(items), job.words), np.uint32))
        chunks: dict[int, Nodes] = {}

        def run(thread: int) -> None:
            own, chunk = self._scratch_of(thread, int(sizes[0])), thread
            while stage.cursor[0] < len(items) and not self.threads.cancelled[0]:
                chunks[chunk] = out = empty_nodes(np, job, largest + slack)
                written = self.kernel(job, *own, stage, out, chunk, slack)
                for array in out:
                    array.resize((written, *array.shape[1:]), refcheck=False)
                chunk += n_threads

        self.threads.together(run, n_threads, work)
        found = items[:, [CHUNK, PLACE, RESULT]].tolist()
        for i, place, (chunk, start, size) in zip(order.tolist(), places, found, strict=True):
            nodes = Nodes(*(array[start : start + size] for array in chunks[chunk]))
            owners[i].append(Subtree(place, nodes))


class CpuFrontier:
    def __init__(self, batch: Batch, items: np.ndarray, depth: int) -> None:
        """`items` has its first `NODE_FIELDS` columns filled."""
        self._batch, self._depth, self._n = batch, depth, len(items)
        if self._n:
            items[:, DEPTH], items[:, PLACE], items[:, SCORE] = (
                depth,
                np.arange(self._n),
                grow.UNSCORED,
            )
            items[:, FIRST_SLOT], items[:, STOP_SLOT] = 0, batch.job.n_features
            sizes = items[:, STOP] - items[:, START]
            order = np.argsort(-sizes)
            n_large = np.count_nonzero(sizes > batch.task_rows)
            self._large, self._small = items[order[:n_large]], items[order[n_large:]]
            self._sizes = sizes[order[:n_large]]
            self._groups = np.empty((n_large, batch.job.words), np.uint32)
            self._work = batch.work(int(self._sizes.sum()))

    def __len__(self) -> int:
        return self._n

    def search(self) -> None:
        """Only nodes that several threads share need this; `partition` searches the rest."""
        batch, job, sizes = self._batch, self._batch.job, self._sizes
        if not len(sizes) or self._depth >= job.max_depth:
            return
        counts = np.minimum(
            batch.threads.count(self._work) * sizes // sizes.sum(), job.max_features
        )
        counts = counts[counts > 1].tolist()  # the largest nodes come first
        if not counts:
            return
        shares = np.repeat(self._large[: len(counts)], counts, axis=0)
        shares[:, FIRST_SLOT] = [job.max_features * k // n for n in counts for k in range(n)]
        shares[:, STOP_SLOT] = [job.max_features * (k + 1) // n for n in counts for k in range(n)]
        shares[:, PLACE] = np.arange(len(shares))
        groups = np.empty((len(shares), job.words), np.uint32)
        batch.advance(grow.SEARCH, shares, groups, empty_nodes(np, job, len(shares)), self._work)
        scores, first = shares[:, SCORE].view(np.float64), 0
        for i, count in enumerate(counts):
            best = first + scores[first : first + count].argmax()
            self._large[i, SCORE:], self._groups[i] = shares[best, SCORE:], groups[best]
            self._large[i, FIRST_SLOT], first = job.max_features, first + count

    def partition(self) -> tuple[Level, "CpuFrontier"]:
        batch, large = self._batch, self._large
        nodes, subtrees = empty_nodes(np, batch.job, self._n), list[Subtree]()
        if len(self._small):
            batch.set_aside.append((self._small, subtrees))
        children = large
        if len(large):
            batch.advance(grow.SPLIT, large, self._groups, nodes, self._work)
            large = large[large[:, RESULT] > 0]
            children = np.repeat(large, 2, axis=0)
            children[0::2, STOP] = children[1::2, START] = large[:, START] + large[:, RESULT]
            children[:, KEY] = rng.derive_all(
                large[:, KEY, None], np.array([rng.LEFT, rng.RIGHT])
            ).ravel()
        if not len(children) and batch.set_aside:
            batch.finish()
        return Level(nodes, large[:, PLACE], subtrees), CpuFrontier(
            batch, children, self._depth + 1
        )
