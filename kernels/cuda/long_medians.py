"""Scans the runs of `long_sorts` under absolute error: `side_medians.descend`, a launch a step."""

import functools
from typing import NamedTuple

import cupy as cp
import numpy as np

from gputree.kernels import team
from gputree.kernels.cuda import long_sorts
from gputree.kernels.cuda.batch import Batch
from gputree.kernels.cuda.launch import Bound, Kernel
from gputree.kernels.cuda.layout import Queue
from gputree.kernels.cuda.long_sorts import FEATURE, FIRST_PIECE, FIRST_ROW, KNOWN, N_ROWS, Runs
from gputree.kernels.cuda.scratch import Memory, start_scratch, work_in
from gputree.kernels.cuda.warp import WARP
from gputree.kernels.finders import medians, monotone, side_medians
from gputree.kernels.finders.candidates import NO_SCORE
from gputree.kernels.finders.side_medians import BOUNDARY_FIELDS, DESCENT_WORDS, SCORE, Boundaries
from gputree.kernels.jit.cuda import cuda, pointer_to
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import on_cuda
from gputree.kernels.job import Job
from gputree.kernels.node import Totals
from gputree.kernels.objectives.medians import Series, series_of
from gputree.kernels.profiles import GENERAL, assume, profile_of
from gputree.kernels.table import Array
from gputree.kernels.work import Node, Work

_WORDS = BOUNDARY_FIELDS + DESCENT_WORDS
ROW_BYTES = 8 * _WORDS
_OPEN, _NUMBER, _TALLY, _SUM, _START, _PART, _CHARGE, _CHOOSE = range(8)


class Step(NamedTuple):
    kind: int
    scratch: Array  # int64 (rows, _WORDS), run after run
    tallies: Array  # int64 (1 + 3 pieces): each piece's `sum_lower`, or their running sum
    gap_first: int
    k: int = 0  # which of the node's present outputs
    upper: int = 0
    bit: int = 0
    turn: int = 0  # levels so far


@on_cuda
def _open(
    job: Job,
    node: Node,
    work: Work,
    series: Series,
    found: Boundaries,
    runs: Runs,
    piece: int,
    step: Step,
) -> None:
    """The boundaries after a piece's rows. None follows a missing value."""
    run, start, stop = long_sorts.piece_of(runs, piece)
    known, n_gaps = run[KNOWN], (run[N_ROWS] - run[KNOWN]) * step.gap_first
    for i in range(max(start, known) + team.lane(), stop, WARP):
        side_medians.set_field(found, i - known * step.gap_first, SCORE, NO_SCORE)
    opened = start + n_gaps, min(min(stop, known) + n_gaps, found.count)
    before = (
        long_sorts.sum_before(runs, run, piece, series.output, step.gap_first),
        long_sorts.sum_before(runs, run, piece, job.targets.n_outputs, step.gap_first),
    )
    rows = long_sorts.sorted_rows(runs, run)
    medians.open_sorted(job, node, work, series, step.k, found, rows, n_gaps, opened, before)


@on_cuda
def _sum_lower(
    series: Series, descent: side_medians.Descent, runs: Runs, piece: int, step: Step
) -> None:
    """First from nothing, for the piece's tallies, and then from those of the pieces before."""
    run, start, stop = long_sorts.piece_of(runs, piece)
    own, first, n = at(step.tallies, piece), at(step.tallies, run[FIRST_PIECE]), runs.n_pieces
    before = (np.int64(0), np.int64(0), np.int64(0))
    if step.kind == _SUM:
        before = own[0] - first[0], own[n] - first[n], own[2 * n] - first[2 * n]
    after = side_medians.sum_lower(series, descent, start, stop, step.bit, before)
    if step.kind == _TALLY and team.lane() == 0:
        own[1], own[n + 1], own[2 * n + 1] = after


@on_cuda
def _take_step(job: Job, node: Node, work: Work, runs: Runs, piece: int, step: Step) -> None:
    run, start, stop = long_sorts.piece_of(runs, piece)
    n, n_gaps = run[N_ROWS], (run[N_ROWS] - run[KNOWN]) * step.gap_first
    fields = at(step.scratch, _WORDS * run[FIRST_ROW])
    found = Boundaries(fields, n - 1, monotone.is_constrained(job, run[FEATURE]))
    if step.kind == _CHOOSE:
        score, b = medians.best_among(job, node, run[FEATURE], found, start, min(stop, n - 1))
        long_sorts.keep_best(runs, piece, step.gap_first, score, max(b - n_gaps, 0))
    if step.kind == _CHOOSE or step.k >= node.n_present or step.upper > found.constrained:
        return
    series = series_of(job, node.sums, np.int64(work.present[step.k]))
    descent = side_medians.descent_in(at(fields, BOUNDARY_FIELDS * n), n, step.turn)
    if step.kind == _OPEN:
        _open(job, node, work, series, found, runs, piece, step)
    elif step.kind == _NUMBER:
        entries = long_sorts.sorted_rows(runs, run)[1]
        for b in range(start + team.lane(), stop, WARP):
            entry = entries[medians.turned(b, n, n_gaps)]
            descent.places[b] = medians.record_number(job, series, entry)
    elif step.kind <= _SUM:
        _sum_lower(series, descent, runs, piece, step)
    elif step.kind == _START:
        side_medians.start_sides(descent, n, start, stop)
    elif step.kind == _PART:
        side_medians.part(descent, found, start, stop, step.bit, step.upper)
    else:
        factor, rows = work.factors[step.k], (start, stop)
        side_medians.charge_sides(job, node, series, factor, found, step.upper, descent.sides, rows)


@functools.cache
def _kernel_for(profile: int, spills: bool) -> Kernel:
    def descend_pieces(
        given: Job, queue: Queue, totals: Totals, runs: Runs, step: Step, memory: Memory, first: int
    ) -> None:
        job, piece = assume(given, profile), first + cuda.blockIdx.x
        fixed = pointer_to(cuda.shared.array(0, np.int64), np.int64)
        work = work_in(job, memory, fixed, start_scratch(job, memory, fixed, spills), fixed)
        run = long_sorts.piece_of(runs, piece)[0]
        if step.gap_first and run[KNOWN] == run[N_ROWS]:
            long_sorts.keep_best(runs, piece, 1, NO_SCORE, 0)
        else:
            opened = long_sorts.open_run(job, queue, totals, work, run)
            _take_step(job, opened, work, runs, piece, step)

    return long_sorts.warp_kernel(descend_pieces, profile, spills)


def scan(batch: Batch, level: long_sorts.Level, runs: Runs) -> None:
    """Fill `Runs.best`. Every run takes the longest one's bits; the higher ones part nothing."""
    job, fields, bound = batch.job, runs.fields.get(), Bound(runs)
    kernel = _kernel_for(profile_of(job, GENERAL), batch.spills)
    longest = min(int(fields[:, N_ROWS].max()), job.ordered.most)
    bits = [1 << shift for shift in reversed(range((longest - 1).bit_length()))]

    def take(kind: int, step: Step) -> None:
        given = *level, bound, Bound(step._replace(kind=kind))
        long_sorts.for_each_piece(batch, kernel, runs.n_pieces, *given)

    def sum_lower(step: Step) -> None:
        take(_TALLY, step)
        take(_SUM, step._replace(tallies=cp.cumsum(step.tallies)))

    def descend(step: Step) -> None:
        take(_NUMBER, step)
        sum_lower(step)
        take(_START, step)
        for turn, bit in enumerate(bits):
            sum_lower(step._replace(bit=bit, turn=turn))
            take(_PART, step._replace(bit=bit, turn=turn))
        take(_CHARGE, step)

    scratch = cp.empty((len(runs.entries), _WORDS), np.int64)
    tallies = cp.zeros(1 + 3 * runs.n_pieces, np.int64)
    any_gaps = bool((fields[:, KNOWN] < fields[:, N_ROWS]).any())
    for gap_first in range(2):
        step = Step(_OPEN, scratch, tallies, gap_first)
        for k in range(job.targets.n_outputs if any_gaps or not gap_first else 0):
            take(_OPEN, step._replace(k=k))
            for upper in range(1 + job.rules.monotone):
                descend(step._replace(k=k, upper=upper))
        take(_CHOOSE, step)
