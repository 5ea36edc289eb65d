"""Allocates one thread's own arrays."""

import numpy as np

from gputree.kernels.columns.histograms import histogram_size
from gputree.kernels.columns.sparse import is_sparse
from gputree.kernels.cpu.count import stores_histograms
from gputree.kernels.cpu.finish import STACK_FIELDS
from gputree.kernels.cpu.layout import COPIED, TILE, UNSCREENED, Descent, Kept, Scratch
from gputree.kernels.cpu.many_outputs import ManyOutputs, factors_size
from gputree.kernels.cpu.scan import PREFIX_SIZE
from gputree.kernels.cpu.screen import screen_for
from gputree.kernels.cpu.sparse_search import walk_for
from gputree.kernels.finders import medians
from gputree.kernels.job import CELLS, SMALL, Job, has_medians
from gputree.kernels.node import Totals
from gputree.kernels.objectives.sums import sums_size
from gputree.kernels.scaling import scaling_size
from gputree.kernels.work import GRID_FIELDS, Work

PASS_BYTES = 256 << 10  # of the histograms filled in one pass, to fit the second-level cache
WIDE_PASS_BYTES = 4 << 20  # where a row's many targets cost more to read again than such a miss
KEPT_BYTES = 16 << 20
KEPT_VALUES = 1 << 18  # raw values of a node, between the two passes of a fine histogram
HEIGHTS = 64  # of a thread's stack, at which nodes may inherit their sums
SUBTRACT_ROWS = 1024  # for each channel


def empty_totals(job: Job, n_nodes: int, tree_weights: np.ndarray) -> Totals:
    shape = n_nodes, scaling_size(job.targets)
    sums = np.empty((n_nodes, sums_size(job)), np.int64)
    return Totals(np.empty(shape, np.int64), np.empty(shape), sums, tree_weights)


def work_for(job: Job, rows: int, cancelled: np.ndarray) -> Work:
    """For nodes of up to so many rows."""
    width, n_terms = job.channels.width, job.channels.n_terms
    pass_bytes = WIDE_PASS_BYTES if isinstance(job.channels, ManyOutputs) else PASS_BYTES
    at_once = min(job.rules.max_features, max(1, pass_bytes // (8 * histogram_size(job))))
    n_values, tile = max(TILE, min(rows, KEPT_VALUES)), max(SMALL, min(TILE, 4 * TILE // n_terms))
    sorted_words = (6 if is_sparse(job.bins) else 4) * job.bins.any_coarse
    own = Scratch(
        cancelled=cancelled,
        state=np.array([False, UNSCREENED], np.int64),
        tile=tile,
        at_once=at_once,
        features=np.empty(at_once, np.int64),
        starts=np.empty(TILE, np.int64),
        channels=np.empty(tile * n_terms, np.int64),
        amounts=np.empty(tile * n_terms, np.int64),
        n_codes=0 if is_sparse(job.bins) else job.bins.codes.size,
        copied=np.empty(TILE * COPIED, np.uint8),
        prefixes=np.zeros(3 * PREFIX_SIZE, np.int64),
        inherited=np.empty(scaling_size(job.targets)),
        screen=screen_for(job),
        small_codes=np.empty(at_once * SMALL, np.uint8),
        small_values=np.zeros(SMALL),
        sorting=np.empty(
            rows * (medians.SORTING_WORDS if has_medians(job) else sorted_words), np.int64
        ),
        sides=np.empty(TILE, np.int64),
        code_sides=np.empty(CELLS, np.uint8),
        rights=np.empty(rows + 1, np.int64),
        walk=walk_for(job, rows) if is_sparse(job.bins) else 0,
    )
    return Work(
        histograms=np.zeros(at_once * histogram_size(job), np.int64),
        seen=np.zeros(at_once * CELLS, np.uint8),
        cells=np.empty(CELLS, np.int32),
        values=np.empty(n_values),
        n_values=n_values,
        grid=np.zeros(GRID_FIELDS),
        arranged=np.empty(CELLS, np.int32),
        rows=np.empty(CELLS, np.int32),
        present=np.empty(width, np.int32),
        factors=np.zeros(factors_size(job)),
        carry=np.empty(width, np.int64),
        medians=medians.rooms_for(np, job, rows),
        own=own,
    )


def descent_for(job: Job, rows: int, tree_weights: np.ndarray) -> Descent:
    """For subtrees of up to so many rows."""
    rules, least_rows = job.rules, SUBTRACT_ROWS * job.channels.width
    size, n_places = job.bins.n_features * histogram_size(job), 0
    if rules.max_features == job.bins.n_features and not rules.sort_always and rows > least_rows:
        n_places = min(32, KEPT_BYTES // (8 * size)) * stores_histograms(job.bins)
    kept = Kept(
        histograms=np.empty(n_places * size, np.int64),
        scalings=np.empty(n_places * scaling_size(job.targets)),
        free=np.array([(1 << n_places) - 1], np.int64),
        least_rows=least_rows,
    )
    return Descent(
        stack=np.empty((min(rules.max_depth, rows) + 2, STACK_FIELDS), np.int64),
        totals=empty_totals(job, HEIGHTS + 1, tree_weights),
        heights=HEIGHTS,
        groups=np.empty(job.bins.set_words, np.uint32),
        kept=kept,
    )
