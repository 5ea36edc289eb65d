"""A batch of trees on the CPU: how its stages are shared among threads."""

import functools

import numpy as np

from gputree.kernels.backend import Subtree
from gputree.kernels.columns.sparse import is_sparse
from gputree.kernels.cpu import many_outputs, medians, scratch, stages
from gputree.kernels.cpu.layout import (
    DEPTH,
    GROWN_FIELDS,
    ROOT_FIELDS,
    Descent,
    LargeNodes,
    Subtrees,
)
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.finders.candidates import Splits
from gputree.kernels.host_memory import check_room_for_trees
from gputree.kernels.job import MANY_LEVELS, MISSING, Job, has_medians
from gputree.kernels.node import START, STOP, Totals
from gputree.kernels.profiles import cpu_profile_of
from gputree.kernels.table import is_thin
from gputree.kernels.trees import Nodes, empty_nodes, record_bytes
from gputree.kernels.work import Work

FINISH_ROWS = 1 << 20
FINISH_BYTES = 1 << 28  # of address space for the nodes that a subtree might have
TASKS_PER_THREAD = 3
_FINE_VISITS = 8  # what a value costs in a fine histogram
_MEDIAN_VISITS = 12  # and in a walk to its sides' medians
ROW_VISITS = 6  # what summing and moving a row costs, in visits to a code

_NONE = np.empty((0, 0), np.int64)
_NO_SPLITS = Splits(_NONE, np.empty((0, 0), np.uint32))
_NO_TOTALS = Totals(_NONE, np.empty((0, 0)), _NONE, np.empty(0))
NO_LARGE_NODES = LargeNodes(
    nodes=_NONE,
    depth=0,
    n_parts=1,
    totals=_NO_TOTALS,
    inherits=False,
    counted=np.empty(0, np.uint8),
    stored=_NONE,
    n_stored=0,
    parts=_NO_SPLITS,
    chosen=_NO_SPLITS,
    n_left=np.empty(0, np.int64),
    swaps=_NONE,
    children=_NONE,
)
_NO_SUBTREES = Subtrees(_NONE, _NONE, 0, 0)


class Batch:
    def __init__(self, job: Job, threads: Threads, entries: np.ndarray, sizes: np.ndarray) -> None:
        """`sizes` are the roots'."""
        job = many_outputs.marked(job)
        rules, total = job.rules, int(sizes.sum())
        self.job, self.threads, self.entries = job, threads, entries
        self.tree_weights = np.empty(len(sizes))
        self.slot_visits = 1 + job.channels.width // 8 + 7 * rules.sort_always  # for each row
        self.slot_visits += _MEDIAN_VISITS * job.targets.n_outputs * has_medians(job)
        n_levels = min(rules.max_depth, int(sizes.max()).bit_length() + 8)
        self._subtree_visits = n_levels * (rules.max_features * self.slot_visits + ROW_VISITS)
        n_threads = threads.count(total * self._subtree_visits)
        task_rows = total // (TASKS_PER_THREAD * n_threads) if n_threads > 1 else total
        if is_sparse(job.bins) and is_thin(len(job.bins.raw.features), *job.bins.raw[-2:]):
            task_rows = total  # levels are too many, and each too quick, for threads to share
        self._record_bytes = record_bytes(job)
        self._most_nodes = FINISH_BYTES // self._record_bytes
        # A node with more rows is large.
        self.subtree_rows = min(task_rows, FINISH_ROWS, self._most_nodes * rules.min_leaf // 2)
        self.job = medians.with_records(job, entries.size * (sizes.max() > self.subtree_rows), True)
        self._kernel = stages.kernel_for(cpu_profile_of(job))
        # Medians keep a node's rows in order, and a sparse table's work follows its columns.
        self.has_spans = not (has_medians(job) or is_sparse(job.bins))
        self._largest = int(sizes.max())
        self._scratch: dict[int, tuple[Work, Descent]] = {}
        self._roots: list[np.ndarray] = []
        self._places: list[int] = []

    @functools.cached_property
    def fine_visits(self) -> int:
        """For each row of a node, of the drawn features that always need a closer look."""
        always = (self.job.bins.kinds == MANY_LEVELS) | (self.job.bins.few == MISSING)
        return int(_FINE_VISITS * always.mean() * self.job.rules.max_features)

    def _scratch_of(self, thread: int, rows: int) -> tuple[Work, Descent]:
        if thread not in self._scratch or len(self._scratch[thread][0].own.rights) <= rows:
            self._scratch[thread] = (
                scratch.work_for(self.job, rows, self.threads.cancelled),
                scratch.descent_for(self.job, min(rows, self.subtree_rows), self.tree_weights),
            )
        return self._scratch[thread]

    def run(self, stage: int, large: LargeNodes, out: Nodes, visits: float) -> None:
        """Do a stage on large nodes or their spans."""
        count = len(large.nodes) * (1 if stage == stages.CHOOSE else large.n_parts)
        count = len(large.swaps) if stage == stages.SWAP else count
        cursor, rows = np.zeros(1, np.int64), self._largest
        tasks = stages.Tasks(stage, count, cursor, self.entries, large, _NO_SUBTREES, out)
        self.threads.together(
            lambda thread: self._kernel(self.job, *self._scratch_of(thread, rows), tasks),
            max(1, min(count, self.threads.count(visits))),
            visits,
        )

    def set_aside(self, nodes: np.ndarray, depth: int, places: np.ndarray) -> None:
        roots = np.empty((len(nodes), ROOT_FIELDS), np.int64)
        roots[:, :DEPTH], roots[:, DEPTH] = nodes, depth
        self._roots.append(roots)
        self._places += places.tolist()

    def finish(self) -> list[Subtree]:
        """Grow what was set aside, the largest first."""
        if not self._places:
            return []
        job, roots = self.job, np.concatenate(self._roots)
        order = np.argsort(roots[:, START] - roots[:, STOP])
        roots, grown = roots[order], np.empty((len(roots), GROWN_FIELDS), np.int64)
        sizes = roots[:, STOP] - roots[:, START]
        most = 2 * np.minimum(sizes // job.rules.min_leaf + 1, 1 << min(job.rules.max_depth, 31))
        visits = int(sizes.sum()) * self._subtree_visits
        n_threads = min(len(roots), self.threads.count(visits))
        slack = min(int(most[1:].sum()) // n_threads, self._most_nodes)
        cursor, outputs, counts = np.zeros(1, np.int64), dict[int, Nodes](), list[int]()

        def grow(thread: int) -> None:
            own, output = self._scratch_of(thread, int(sizes[0])), thread
            own_job = medians.with_records(job, int(sizes[0]), False)
            while cursor[0] < len(roots) and not self.threads.cancelled[0]:
                outputs[output] = out = empty_nodes(np, job, int(most[0]) + slack)
                subtrees = Subtrees(roots, grown, output, slack)
                tasks = (
                    stages.FINISH,
                    len(roots),
                    cursor,
                    self.entries,
                    NO_LARGE_NODES,
                    subtrees,
                    out,
                )
                written = self._kernel(own_job, *own, stages.Tasks(*tasks))
                for array in out:
                    array.resize((written, *array.shape[1:]), refcheck=False)
                output += n_threads
                counts.append(written)
                n_grown = sum(counts)  # each will be copied, when the trees are put in order
                check_room_for_trees(n_grown * self._record_bytes, f"Keeping {n_grown:,} nodes")

        self.threads.together(grow, n_threads, visits)
        found = zip(order.tolist(), roots[:, DEPTH].tolist(), grown.tolist(), strict=True)
        return [
            Subtree(depth, self._places[i], Nodes(*(a[first : first + size] for a in outputs[k])))
            for i, depth, (k, first, size) in found
        ]
