"""A batch of trees on the GPU: the sizes of its launches, and the memory that its levels share."""

from collections.abc import Callable

import cupy as cp
import numpy as np

from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.cuda import count, layout, medians, rooms, scratch
from gputree.kernels.cuda.launch import Bound
from gputree.kernels.cuda.layout import FIELDS, Queue, Sizes
from gputree.kernels.cuda.rooms import Room, Store
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.finders.candidates import SPLIT_FIELDS, Splits
from gputree.kernels.finders.medians import WORDS, rooms_for
from gputree.kernels.job import Job, has_medians
from gputree.kernels.node import Totals
from gputree.kernels.objectives.sums import sums_size
from gputree.kernels.profiles import profile_of
from gputree.kernels.runner import Costs
from gputree.kernels.scaling import scaling_size
from gputree.kernels.table import MAX_ROWS, Array
from gputree.kernels.trees import Nodes, record_bytes

_SHARED_BYTES = 47 << 10
SORT_BYTES = 56  # for each row of a long node, with what CuPy takes to sort it


def node_bytes(job: Job) -> int:
    """What a level holds for each node, its two children's fields included."""
    numbers = 3 * FIELDS + 2 * scaling_size(job.targets) + sums_size(job) + 6
    return 8 * numbers + 4 * job.bins.set_words


def costs(job: Job) -> Costs:
    """Each node is held twice while it is numbered, and half of them can be in one level."""
    entry = 16 + 8 * TUNING.stored_bytes_per_row + SORT_BYTES * job.rules.sort_always
    return Costs(entry, 2 * record_bytes(job) + 24 + node_bytes(job) // 2)


def _sizes(job: Job, affordable: int) -> Sizes:
    """`affordable` is the bytes of stored histograms that each entry could have."""
    per_row = max(TUNING.stored_bytes_per_row, min(affordable, TUNING.spare_bytes_per_row))
    large = max(TUNING.large_rows, 8 * job.rules.max_features * histogram_size(job) // per_row)
    if job.rules.sort_always:
        large = MAX_ROWS
    subtracts = job.rules.max_features == job.bins.n_features
    return Sizes(TUNING.tile_rows, TUNING.span_rows, large, subtracts)


def counting_blocks(job: Job) -> count.Blocks:
    sum_bytes = 8 if job.channels.long else 4
    slot_bytes = sum_bytes * histogram_size(job)
    most = min(count.MOST_SLOTS, max(1, TUNING.count_bytes // slot_bytes))
    if slot_bytes > _SHARED_BYTES:
        sum_bytes, most = 0, count.MOST_SLOTS
    across = -(-job.rules.max_features // most)
    return count.Blocks(-(-job.rules.max_features // across), sum_bytes)


class Batch:
    def __init__(
        self,
        job: Job,
        n_trees: int,
        n_entries: int,
        spare_bytes: int,
        check_budget: Callable[[int], None],
    ) -> None:
        """`spare_bytes` are for scratch that only adds speed.

        `check_budget` is given the bytes that are about to be taken.
        """
        job = medians.with_records(job, n_entries)
        self.job, self.bound, self.profile = job, Bound(job), profile_of(job)
        self.n_entries, self.spare_bytes, self.check_budget = n_entries, spare_bytes, check_budget
        self.n_nodes, self.tree_weights = 0, cp.empty(n_trees)
        # Two levels' histograms are held at once, each with room for fine ones. One tree stays
        # lean; a forest uses what is spare.
        self.sizes = _sizes(job, spare_bytes // (4 * n_entries) if n_trees > 1 else 0)
        self.blocks = counting_blocks(job)
        # Each slot of a long node gets stored histograms, which must not outweigh its rows.
        self.long_rows = max(TUNING.long_rows, TUNING.tile_rows, histogram_size(job))
        self._take_rooms(n_trees)
        self._plan_search(n_entries // n_trees)

    def _take_rooms(self, n_trees: int) -> None:
        job, n_entries, sizes = self.job, self.n_entries, self.sizes
        room_bytes = min(TUNING.room_bytes, self.spare_bytes // 8)
        widest = min(n_entries, n_trees << min(job.rules.max_depth, 31))
        n = max(1, min(widest, room_bytes // (2 * node_bytes(job) + 2 * record_bytes(job))))
        most_stored = 2 * (n_entries // sizes.large)
        stored_size, turns = count.stored_size(job), 1 + sizes.subtracts
        n_stored = min(widest // 2, most_stored, room_bytes // (8 * stored_size * turns))
        n_splits = n + min(n * job.rules.max_features, TUNING.search_tasks, room_bytes // 256)
        self._entries, self.nodes = Room((n_entries,), turns=2), Room((2 * n, FIELDS), turns=2)
        self._extremes = Room((n, scaling_size(job.targets) * job.channels.long))
        self._scalings = Room((n, scaling_size(job.targets)), np.float64, turns=2)
        self._sums = Room((n, sums_size(job)))
        self._splits = Room((n_splits, SPLIT_FIELDS)), Room((n_splits, job.bins.set_words), "u4")
        self.stored = Room((n_stored, stored_size), turns=turns)
        self.unsorted = Room((n * job.bins.any_coarse, 2))
        self._records = [Store(array) for array in rooms.node_records(job, 2 * n)]
        # A level's tiles, spans and counters are done with before the next one's are written.
        n_tiles, n_long = n_entries // sizes.tile, n_entries // self.long_rows
        pieces = cp.empty((n_tiles + n_entries // sizes.span + most_stored, 2), np.int32)
        numbers = cp.zeros(layout.N_COUNTERS + n_long + 2 * n, np.int64)
        self._counters, numbers = numbers[: layout.N_COUNTERS], numbers[layout.N_COUNTERS :]
        self._pieces = pieces[:n_tiles], pieces[n_tiles:]
        self.long_nodes, self.parents = numbers[:n_long], Store(numbers[n_long:])

    def _plan_search(self, most_rows: int) -> None:
        job, histogram_bytes = self.job, 8 * histogram_size(self.job)
        self.spills = histogram_bytes > TUNING.shared_histogram_bytes
        fitting = max(1, TUNING.pass_bytes // histogram_bytes)
        at_once = min(job.rules.max_features, scratch.MOST_AT_ONCE, fitting)
        self.warps = cp.cuda.Device().attributes["MultiProcessorCount"] * TUNING.search_warps
        fixed, growing = (
            part(job, at_once).end for part in (scratch.fixed_part, scratch.growing_part)
        )
        self.shared_bytes = 8 * (fixed + (0 if self.spills else growing))
        own_bytes = 8 * growing * self.spills
        if has_medians(job):
            own_bytes += 8 * WORDS + 2 * min(most_rows, job.ordered.most)
        if own_bytes:
            self.warps = max(1, min(self.warps, self.spare_bytes // own_bytes, self.n_entries))
        spill = cp.zeros(self.warps * growing, np.int64) if self.spills else rooms.nothing()
        own = rooms_for(cp, job, most_rows, self.warps)
        self.memory = Bound(scratch.Memory(at_once, rooms.nothing(), spill, own))

    def queue(self, nodes: Array, depth: int) -> Queue:
        return Queue(
            nodes, *self._pieces, self._counters, self._entries.take(self.n_entries, depth)
        )

    def totals(self, n: int, depth: int) -> Totals:
        known = self._extremes.take(n), self._scalings.take(n, depth), self._sums.take(n)
        return Totals(*known, self.tree_weights)

    def records(self, n: int) -> Nodes:
        return Nodes(*(store.take(n) for store in self._records))

    def splits(self, n: int, n_parts: int) -> tuple[Splits, Splits]:
        """For what `n` nodes choose, and for their parts."""
        fields, sets = (room.take(n + n_parts) for room in self._splits)
        return Splits(fields[:n], sets[:n]), Splits(fields[n:], sets[n:])
