"""SHAP values of a table, a batch of rows and a round of pieces at a time."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator

import numpy as np

from gputree.backends import array_module
from gputree.kernels.backend import Backend
from gputree.kernels.shapley import VECTOR, Round
from gputree.kernels.table import Array, Table
from gputree.model.batches import batches
from gputree.model.forest import Forest
from gputree.model.path_plan import PathPlan, path_plan
from gputree.model.prediction import beside, check_room_for_values

_MOST_ROWS = {"numpy": 1 << 11, "cuda": 1 << 17}  # in a batch; a GPU needs many to be busy
_ROUND_STEPS = 1 << 29  # for all its rows: it keeps a launch short, and the progress bar moving
_STEP_VISITS, _LEAST_ROWS = 2, 16  # what a step costs for each row; fewer rows cost no less


def shap_values(
    backend: Backend, forest: Forest, table: Table, progress: Callable[[float], None]
) -> Array:
    """float64 (rows, features, width). `progress` gets the rows' worth of work newly done."""
    if not table.on_device:
        cells = forest.n_features * forest.width
        check_room_for_values(table.n_rows, cells, "Explain fewer rows at a time.")
    plan, shape = path_plan(forest), (table.n_rows, forest.width, forest.n_features)
    with backend.running():
        out = array_module(table.blocks[0]).zeros(shape)
        backend.hold(plan, plan.paths)
        # A row's values as loaded and as gathered, and at least a part, take a quarter each.
        step = min(_MOST_ROWS[backend.name], backend.batch_bytes() // (32 * forest.n_features))
        for rows, some in batches(table, max(1, step // VECTOR * VECTOR)):
            parts = zip(plan.columns.tolist(), _parts(backend, plan, some, progress), strict=True)
            for column, own in itertools.groupby(parts, operator.itemgetter(0)):
                total = functools.reduce(operator.iadd, (part for _, part in own))
                total /= forest.n_trees * forest.sum_scale
                out[rows, column] = beside(table, backend, total).T
            for column in plan.mirrored:
                out[rows, column] = 0.0 - out[rows, column + 1]
            if not len(plan.columns):
                progress(some.n_rows)
    return out.transpose(0, 2, 1)  # a column is written far faster where it is contiguous


def _parts(
    backend: Backend, plan: PathPlan, table: Table, progress: Callable[[float], None]
) -> Iterator[Array]:
    """What each piece adds to its column, (features, rows)."""
    xp, n_features = backend.xp, table.n_features
    n_rows = 1 if table.n_rows == 1 else -(-table.n_rows // VECTOR) * VECTOR
    rows = xp.minimum(xp.arange(n_rows), table.n_rows - 1)  # the last one fills its vector
    values = backend.gather(backend.load(table), rows, range(n_features))
    fitting = backend.batch_bytes() // (4 * values.nbytes)
    size = max(1, min(fitting, _ROUND_STEPS // (n_rows * int(plan.steps.max(initial=1)))))
    for first in range(0, len(plan.steps), size):
        steps = plan.steps[first : first + size]
        parts = xp.zeros((len(steps), n_features, n_rows))
        some = Round(values, parts, n_features, n_rows, first)
        work = _STEP_VISITS * max(n_rows, _LEAST_ROWS) * float(steps.sum())
        backend.explain(backend.hold(plan, plan.paths), some, work)
        progress(table.n_rows * float(steps.sum() / np.sum(plan.steps)))
        yield from parts[:, :, : table.n_rows]
