"""Squared error over many outputs. The loops run along a row's outputs, so they are vectors.

These bodies give the bits of the usual ones, which take an output at a time as a GPU's lanes need.
A random split has few boundaries, so its histograms hold only weights and it sums its lighter side.
"""

import numpy as np

from gputree.kernels import scaling
from gputree.kernels.columns import fine, histograms
from gputree.kernels.columns.values import code_at, codes_at, raw_value, row_start
from gputree.kernels.cpu import count, staging
from gputree.kernels.cpu.layout import STAGED, Scratch
from gputree.kernels.criteria.quadratic import contrast
from gputree.kernels.criteria.registry import number_of
from gputree.kernels.finders import scan
from gputree.kernels.finders.candidates import NO_SCORE
from gputree.kernels.floats import mul, ordinal
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import for_many_outputs, on_cpu, on_cpu_call
from gputree.kernels.job import CELLS, MISSING, ROW, Channels, Job
from gputree.kernels.objectives import sums as summing
from gputree.kernels.objectives.means import amount_of
from gputree.kernels.table import Array
from gputree.kernels.work import Histogram, Node, Work

LEAST_OUTPUTS = 8
AT_ONCE = 4  # boundaries whose scores are added up together, as each sum is one long chain
_SQUARED = number_of("squared_error")


class ManyOutputs(Channels):
    has_many_outputs = True  # marks the record for `for_many_outputs`


def marked(job: Job) -> Job:
    if job.rules.criterion != _SQUARED or job.targets.n_outputs < LEAST_OUTPUTS:
        return job
    return job._replace(channels=ManyOutputs(*job.channels))


@on_cpu
def _targets_of(job: Job, entry: int) -> Array:
    return at(job.targets.values, (entry & ROW) * job.targets.n_outputs)


@on_cpu
def _scaled(targets: Array, scales: Array, output: int) -> float:
    centre, scale = scaling.centre_of(scales, output), scaling.scale_of(scales, output)
    return mul(targets[output] - centre, scale)


@for_many_outputs(scaling.measure_targets)
def _measure_targets(job: Job, entries: Array, n: int, extremes: Array) -> None:
    for i in range(n):
        targets = _targets_of(job, entries[i])
        for output in range(job.targets.n_outputs):
            own, target = at(extremes, 1 + 2 * output), targets[output]
            own[0], own[1] = max(own[0], ordinal(0.0 - target)), max(own[1], ordinal(target + 0.0))


@for_many_outputs(summing.add_up)
def _add_up(job: Job, entries: Array, n: int, weights: Array, scales: Array, sums: Array) -> None:
    unit, n_outputs = job.targets.unit, job.targets.n_outputs
    moments = at(sums, n_outputs + 1)
    for i in range(n):
        each = scaling.row_weight(job.weights, weights, scales, entries[i] & ROW)
        targets, times = _targets_of(job, entries[i]), entries[i] >> 32
        sums[n_outputs] += times * each
        for output in range(n_outputs):
            scaled = _scaled(targets, scales, output)
            sums[output] += times * amount_of(_SQUARED, unit, scaled, each)
            moments[output] += times * amount_of(_SQUARED, unit, mul(scaled, scaled), each)


@on_cpu
def _first_counted(job: Job) -> int:
    """Of a histogram's channels."""
    return job.targets.n_outputs if job.rules.random else 0


@on_cpu
def _put_terms(
    job: Job, weights: Array, scales: Array, entry: int, first: int, out: Array, adds: bool
) -> None:
    unit, n_outputs, times = job.targets.unit, job.targets.n_outputs, entry >> 32
    each = scaling.row_weight(job.weights, weights, scales, entry & ROW)
    targets = _targets_of(job, entry)
    for output in range(first, n_outputs):
        amount = times * amount_of(_SQUARED, unit, _scaled(targets, scales, output), each)
        out[output] = out[output] + amount if adds else amount
    for channel in range(n_outputs, job.channels.width):
        amount = times * each if channel == n_outputs else 1
        out[channel] = out[channel] + amount if adds else amount


@for_many_outputs(histograms.deposit)
def _deposit(job: Job, node: Node, entry: int, sums: Array, cell: int) -> None:
    out = at(sums, cell * job.channels.width)
    _put_terms(job, node.weights, node.scaling, entry, _first_counted(job), out, True)


@for_many_outputs(staging.stage)
def _stage(
    job: Job, weights: Array, scales: Array, entries: Array, size: int, own: Scratch
) -> None:
    for i in range(size):
        own.starts[i], out = (
            row_start(job.bins, entries[i] & ROW),
            at(own.amounts, i * job.channels.width),
        )
        _put_terms(job, weights, scales, entries[i], _first_counted(job), out, False)


@on_cpu
def _add(job: Job, sums: Array, amounts: Array) -> None:
    for channel in range(_first_counted(job), job.channels.width):
        sums[channel] += amounts[channel]


@for_many_outputs(staging.add_staged)
def _add_staged(job: Job, sums: Array, cell: int, own: Scratch, i: int) -> None:
    width = job.channels.width
    _add(job, at(sums, cell * width), at(own.amounts, i * width))


@for_many_outputs(histograms.note_rank)
def _note_rank(job: Job, work: Work, i: int, cell: int) -> None:
    work.own.rights[i] = cell


@for_many_outputs(count.fill)
def _fill(
    job: Job,
    work: Work,
    entries: Array,
    n: int,
    weights: Array,
    scales: Array,
    out: Array,
    n_features: int,
) -> None:
    """One row is a tile."""
    own = work.own
    own.state[STAGED] = 0
    for i in range(n):
        staging.stage(job, weights, scales, at(entries, i), 1, own)
        for k in range(n_features):
            cell = k * CELLS + codes_at(job.bins, own.starts[0])[own.features[k]]
            staging.add_staged(job, out, cell, own, 0)
            work.seen[cell] = 1


@for_many_outputs(histograms.clear)
def _clear(job: Job, node: Node, work: Work, sums: Array, n_cells: int) -> None:
    for j in range(n_cells):
        cell = at(sums, np.int64(work.cells[j] & (CELLS - 1)) * job.channels.width)
        for channel in range(_first_counted(job), job.channels.width):
            cell[channel] = 0


@on_cpu
def _factors(job: Job, node: Node, work: Work) -> Array:
    """By output, and not only for those that are present."""
    if node.n_present == job.targets.n_outputs:
        return work.factors
    factors = at(work.factors, job.channels.width)
    for output in range(job.targets.n_outputs):
        factors[output] = 0.0
    for k in range(node.n_present):
        factors[work.present[k]] = work.factors[k]
    return factors


@on_cpu
def _best_of_waiting(
    parts: Array, width: int, n_waiting: int, best: float, position: int
) -> tuple[float, int]:
    """Each row of `parts` has a boundary's parts of its score, then its divisor and position."""
    first = second = third = fourth = 0.0
    for k in range(width - 2):
        first, second = first + parts[k], second + parts[width + k]
        third, fourth = third + parts[2 * width + k], fourth + parts[3 * width + k]
    for i in range(n_waiting):
        end = at(parts, (i + 1) * width - 2)
        score = (first, second, third, fourth)[i] / end[0]
        if score > best:
            best, position = score, np.int64(end[1])
    return best, position


@on_cpu
def _sum_side(job: Job, node: Node, work: Work, feature: int, is_fine: bool, side: int) -> None:
    """Into the outputs of `Work.carry`. `Scratch.sides` has each cell's, for now."""
    n_outputs, sums = job.targets.n_outputs, work.carry
    weight, rows = sums[n_outputs], sums[job.channels.width - 1]
    for output in range(n_outputs):
        sums[output] = 0
    for i in range(node.n):
        row = node.entries[i] & ROW
        if is_fine:
            value = raw_value(job.bins.raw, row, feature)
            cell = fine.cell_of(job, fine.last_grid(work), fine.last_drawn(work), value)
        else:
            cell = work.own.rights[i] if node.small else code_at(job.bins, row, feature)
        if work.own.sides[cell] == side:
            _put_terms(job, node.weights, node.scaling, node.entries[i], 0, sums, True)
    sums[n_outputs], sums[job.channels.width - 1] = weight, rows


@on_cpu_call
def _scan(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    histogram: Histogram,
    cells: Array,
    n_cells: int,
    gap_first: bool,
) -> tuple[float, int]:
    n_outputs, width, own = job.targets.n_outputs, job.channels.width, work.carry
    factors, parts, is_left = _factors(job, node, work), at(work.factors, 2 * width), work.own.sides
    for channel in range(_first_counted(job), width):
        own[channel] = histogram.sums[MISSING * width + channel] if gap_first else 0
    for j in range(n_cells + 1):
        is_left[cells[j] & (CELLS - 1)] = 0
    is_left[MISSING] = gap_first
    while n_cells and cells[n_cells - 1] >= scan.BARRED:
        n_cells -= 1
    best, position, n_waiting = NO_SCORE, 0, 0
    for j in range(n_cells):
        _add(job, own, at(histogram.sums, (cells[j] & (CELLS - 1)) * width))
        is_left[cells[j] & (CELLS - 1)], weight = 1, own[n_outputs]
        if cells[j] < scan.BARRED and scan.allowed(
            node, job.rules.min_leaf, weight, own[width - 1]
        ):
            if job.rules.random:  # either side gives the same score
                _sum_side(job, node, work, feature, histogram.is_fine, 2 * weight < node.weight)
                weight = min(weight, node.weight - weight)
            near, far = np.float64(weight), np.float64(node.weight - weight)
            out = at(parts, n_waiting * (n_outputs + 2))
            for k in range(n_outputs):
                out[k] = mul(contrast(own[k], node.sums[k] - own[k], near, far), factors[k])
            out[n_outputs], out[n_outputs + 1] = mul(near, far), j
            n_waiting += 1
        if n_waiting == AT_ONCE or (n_waiting and j == n_cells - 1):
            best, position = _best_of_waiting(parts, n_outputs + 2, n_waiting, best, position)
            n_waiting = 0
    return best, position


@for_many_outputs(scan.scan)
def _call_scan(
    job: Job,
    node: Node,
    work: Work,
    feature: int,
    histogram: Histogram,
    cells: Array,
    n_cells: int,
    gap_first: bool,
) -> tuple[float, int]:
    return _scan(job, node, work, feature, histogram, cells, np.int64(n_cells), gap_first)


def factors_size(job: Job) -> int:
    """Of `Work.factors`, whose end `_scan` uses."""
    width = job.channels.width
    return 2 * width + AT_ONCE * (width + 1) if isinstance(job.channels, ManyOutputs) else width
