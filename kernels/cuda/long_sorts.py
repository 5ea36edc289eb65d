"""Every threshold of long nodes, for a window of slots; see `long_nodes`.

A *run* is one node's rows in the order of one feature. CuPy sorts all runs at once. A warp then
owns a *piece* of a run, and scans it from the sums of the pieces before it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import cupy as cp
import numpy as np

from gputree.kernels import node, team
from gputree.kernels.columns.histograms import feature_in
from gputree.kernels.columns.values import NO_VALUE, code_at, ordinal_at
from gputree.kernels.cuda import rooms
from gputree.kernels.cuda.batch import Batch
from gputree.kernels.cuda.launch import Bound, Kernel
from gputree.kernels.cuda.layout import Queue, fields_of
from gputree.kernels.cuda.scratch import Memory, start_scratch, work_in
from gputree.kernels.cuda.sorting import CUT_FIELDS
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.cuda.warp import WARP, thread_number
from gputree.kernels.finders import monotone, sorted
from gputree.kernels.finders.candidates import NO_SCORE, REFUSED
from gputree.kernels.floats import bits_of, float_of
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at, atomic_add
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.job import COARSE, MISSING, ROW, Job
from gputree.kernels.node import KEY, START, STOP, Totals, totals_of, weights_of
from gputree.kernels.objectives.sums import term
from gputree.kernels.profiles import GENERAL, assume, profile_of
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

# A run's node, its feature, its task in the search, its first row and piece among all, its rows,
# and those of them that have a value.
NODE, FEATURE, TASK, FIRST_ROW, FIRST_PIECE, N_ROWS, KNOWN, RUN_FIELDS = range(8)
Level = tuple[Bound, Bound, Bound]  # a job, a queue and its totals


class Runs(NamedTuple):
    fields: Array  # int64 (runs, RUN_FIELDS)
    owners: Array  # int64 (pieces): the run of each
    n_pieces: int
    piece_rows: int
    ordinals: Array  # int64 (rows), run after run
    entries: Array
    # int64: 0, and then each channel's running sum over a *cell* for each run's missing rows,
    # followed by one for each of its pieces. Only differences matter, so it may wrap around.
    sums: Array
    n_cells: int
    best: Array  # int64 (pieces, 2, 2): with gaps right and left, a score's bits and its last row


@on_cuda
def piece_of(runs: Runs, piece: int) -> tuple[Array, int, int]:
    """A piece's run, and where in that it starts and stops."""
    run = at(runs.fields, runs.owners[piece] * RUN_FIELDS)
    start = (piece - run[FIRST_PIECE]) * runs.piece_rows
    return run, start, min(start + runs.piece_rows, run[N_ROWS])


@on_cuda
def sorted_rows(runs: Runs, run: Array) -> tuple[Array, Array]:
    return at(runs.ordinals, run[FIRST_ROW]), at(runs.entries, run[FIRST_ROW])


@on_cuda
def sum_before(runs: Runs, run: Array, piece: int, channel: int, gap_first: int) -> int:
    sums = at(runs.sums, channel * runs.n_cells + runs.owners[piece])
    return sums[piece + 1] - sums[run[FIRST_PIECE] + 1 - gap_first]


@on_cuda
def keep_best(runs: Runs, piece: int, side: int, score: float, last: int) -> None:
    if team.lane() == 0:
        runs.best[4 * piece + 2 * side], runs.best[4 * piece + 2 * side + 1] = bits_of(score), last


@on_cuda
def open_run(job: Job, queue: Queue, totals: Totals, work: Work, run: Array) -> Node:
    fields, own = fields_of(queue, run[NODE]), totals_of(job, totals, run[NODE])
    return node.open_node(job, work, fields, queue.entries, own, True, fields, 0)


@Kernel
def list_features(job: Job, queue: Queue, n_tasks: int, out: Array) -> None:
    """For each node and slot; -1 where the bins hide no threshold."""
    task, n_slots = thread_number(), job.rules.max_features
    if task < n_tasks:
        feature = feature_in(job, fields_of(queue, task // n_slots)[KEY], task % n_slots)
        out[task] = feature if job.bins.kinds[feature] >= COARSE else -1


@Kernel
def read_values(job: Job, queue: Queue, runs: Runs, ordinals: Array, owners: Array) -> None:
    piece = np.int64(cuda.blockIdx.x)
    run, start, stop = piece_of(runs, piece)
    entries, known = at(queue.entries, fields_of(queue, run[NODE])[START]), 0
    for i in range(start + team.lane(), stop, WARP):
        value = ordinal_at(job.bins, entries[i] & ROW, run[FEATURE])
        ordinals[run[FIRST_ROW] + i], owners[run[FIRST_ROW] + i] = value, runs.owners[piece]
        known += value != NO_VALUE
    known = team.total(known)
    if team.lane() == 0:
        atomic_add(at(run, KNOWN), known)


@Kernel
def arrange(
    job: Job, queue: Queue, totals: Totals, runs: Runs, ordinals: Array, order: Array
) -> None:
    """Write the sorted rows, and add each to its cell."""
    piece = np.int64(cuda.blockIdx.x)
    run, start, stop = piece_of(runs, piece)
    fields, scaling = fields_of(queue, run[NODE]), totals_of(job, totals, run[NODE]).scalings
    sums, weights = at(runs.sums, 1 + runs.owners[piece]), weights_of(job, fields)
    for i in range(run[FIRST_ROW] + start + team.lane(), run[FIRST_ROW] + stop, WARP):
        entry = queue.entries[fields[START] + order[i] - run[FIRST_ROW]]
        value = ordinals[order[i]]
        runs.ordinals[i], runs.entries[i] = value, entry
        cell = run[FIRST_PIECE] if value == NO_VALUE else piece + 1
        for which in range(job.channels.n_terms):
            channel, amount = term(job, weights, scaling, entry, which)
            atomic_add(at(sums, channel * runs.n_cells + cell), amount)


@functools.cache
def _scan_kernel(profile: int, spills: bool) -> Kernel:
    def scan_pieces(
        given: Job, queue: Queue, totals: Totals, runs: Runs, memory: Memory, first: int
    ) -> None:
        job, piece = assume(given, profile), first + cuda.blockIdx.x
        fixed = pointer_to(cuda.shared.array(0, np.int64), np.int64)
        work = work_in(job, memory, fixed, start_scratch(job, memory, fixed, spills), fixed)
        run, start, stop = piece_of(runs, piece)
        opened, known = open_run(job, queue, totals, work, run), run[KNOWN]
        for side in range(2):
            score, last = NO_SCORE, 0
            if start < known and (side == 0 or known < run[N_ROWS]):
                left = at(work.histograms, MISSING * job.channels.width)
                for channel in range(team.lane(), job.channels.width, WARP):
                    left[channel] = sum_before(runs, run, piece, channel, side)
                team.sync()
                rows, scanned = sorted_rows(runs, run), (start, min(stop, known))
                score, last = sorted.scan_pages(
                    job, opened, work, run[FEATURE], rows, known, scanned, 0
                )
            keep_best(runs, piece, side, score, last)

    return warp_kernel(scan_pieces, profile, spills)


def warp_kernel(function: Callable[..., None], *constants: int) -> Kernel:
    """For blocks of one warp, which holds a `Work`."""
    return Kernel(variant(function, *constants), launch_bounds=(WARP, 8))


def for_each_piece(batch: Batch, kernel: Kernel, n_pieces: int, *given: Any) -> None:
    """The kernel's last arguments are the batch's `Memory`, and the launch's first piece."""
    step = batch.warps if batch.spills else n_pieces
    for first in range(0, n_pieces, step):
        blocks = min(step, n_pieces - first)
        kernel(blocks, WARP, *given, batch.memory, first, shared=batch.shared_bytes)


def scan(batch: Batch, level: Level, runs: Runs) -> None:
    """Fill `Runs.best`."""
    kernel = _scan_kernel(profile_of(batch.job, GENERAL), batch.spills)
    for_each_piece(batch, kernel, runs.n_pieces, *level, Bound(runs))


@on_cuda
def _bins_have_judged(job: Job, run: Array, entries: Array) -> bool:
    """As in `monotone`, from the least and the greatest value."""
    feature = run[FEATURE]
    if job.rules.sort_always or not monotone.is_constrained(job, feature) or run[KNOWN] == 0:
        return False
    least, greatest = entries[0] & ROW, entries[run[KNOWN] - 1] & ROW
    return code_at(job.bins, least, feature) < code_at(job.bins, greatest, feature)


@Kernel
def choose_among_pieces(job: Job, runs: Runs, cuts: Array) -> None:
    """A warp owns a run."""
    run = at(runs.fields, np.int64(cuda.blockIdx.x) * RUN_FIELDS)
    n, (ordinals, entries) = run[N_ROWS], sorted_rows(runs, run)
    pieces, cut = at(runs.best, 4 * run[FIRST_PIECE]), sorted.no_cut(NO_SCORE)
    for side in range(2 if ordinals[0] != ordinals[n - 1] else 0):
        best, last = NO_SCORE, 0
        for piece in range(team.lane(), (n - 1) // runs.piece_rows + 1, WARP):
            found = at(pieces, 4 * piece + 2 * side)
            if float_of(found[0]) > best:
                best, last = float_of(found[0]), found[1]
        best, last = team.winner(best, last)
        if best > cut.score:
            cut = sorted.cut_after(ordinals, n, run[KNOWN], best, last, side)
    if _bins_have_judged(job, run, entries):
        cut = sorted.no_cut(REFUSED)
    if team.lane() == 0:
        out = at(cuts, CUT_FIELDS * run[TASK])
        out[0], out[1], out[2] = bits_of(cut.score), cut.below, cut.above
        out[3], out[4] = cut.missing_left, cut.n_gaps


def _plan_runs(job: Job, nodes: np.ndarray, features: np.ndarray) -> tuple[Runs, int]:
    """Runs that have no rows yet, and how many they will have."""
    tasks = np.flatnonzero(features >= 0)
    fields = np.zeros((len(tasks), RUN_FIELDS), np.int64)
    fields[:, TASK], fields[:, FEATURE] = tasks, features[tasks]
    fields[:, NODE] = tasks // job.rules.max_features
    fields[:, N_ROWS] = rows = (nodes[:, STOP] - nodes[:, START])[fields[:, NODE]]
    piece_rows = max(1, TUNING.tile_rows // sorted.PAGE) * sorted.PAGE
    pieces = -(-rows // piece_rows)
    fields[:, FIRST_ROW], fields[:, FIRST_PIECE] = rows.cumsum() - rows, pieces.cumsum() - pieces
    owners = np.arange(len(tasks)).repeat(pieces)
    n_cells = len(owners) + len(tasks)
    return Runs(
        *(cp.asarray(fields), cp.asarray(owners), len(owners), piece_rows),
        *(rooms.nothing(), rooms.nothing()),
        *(cp.zeros(1 + job.channels.width * n_cells, np.int64), n_cells),
        cp.empty((len(owners), 2, 2), np.int64),
    ), int(rows.sum())


def _sort(level: Level, runs: Runs, n_rows: int) -> Runs:
    ordinals, owners = cp.empty(n_rows, np.int64), cp.empty(n_rows, np.int32)
    read_values(runs.n_pieces, WARP, *level[:2], runs, ordinals, owners)
    order = cp.argsort(ordinals)
    if len(runs.fields) > 1:
        order = order[cp.argsort(owners[order])]  # CuPy's sorts are stable
    runs = runs._replace(ordinals=cp.empty(n_rows, np.int64), entries=cp.empty(n_rows, np.int64))
    arrange(runs.n_pieces, WARP, *level, runs, ordinals, order)
    return runs._replace(sums=cp.cumsum(runs.sums))


def find_cuts(
    batch: Batch, level: Level, nodes: np.ndarray, scan: Callable[[Batch, Level, Runs], None]
) -> Array:
    """A `Cut` for each of the queue's `nodes` and each slot, where the feature needs one."""
    job = level[0].value
    n_tasks = len(nodes) * job.rules.max_features
    features, cuts = cp.empty(n_tasks, np.int64), cp.empty((n_tasks, CUT_FIELDS), np.int64)
    list_features.each(n_tasks, *level[:2], n_tasks, features)
    runs, n_rows = _plan_runs(job, nodes, features.get())
    if n_rows:
        runs = _sort(level, runs, n_rows)
        scan(batch, level, runs)
        choose_among_pieces(len(runs.fields), WARP, level[0], runs, cuts)
    return cuts
