"""The training targets in each leaf of a quantile forest, and the quantiles that they give."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from gputree.backends import array_module
from gputree.kernels.backend import Backend
from gputree.kernels.quantiles import SKIPPED, WHOLE, Asked, Members
from gputree.kernels.table import Array, Table
from gputree.model.batches import batches
from gputree.model.class_lists import starts_of
from gputree.model.forest import Forest
from gputree.model.prediction import beside, check_room_for_values, held

_MOST_ROWS = {"numpy": 1 << 14, "cuda": 1 << 20}  # in a batch; a GPU needs many to be busy
_MOST_SEARCHES = 1 << 28  # of a leaf for a quantile, in a batch: it keeps a launch short


@dataclasses.dataclass(frozen=True, eq=False)
class LeafTargets:
    """Laid out as `kernels.quantiles.Members`."""

    starts: np.ndarray
    members: np.ndarray
    targets: np.ndarray

    def between(self, first: int, stop: int) -> "LeafTargets":
        """Of a run of nodes, on the same members."""
        starts = self.starts[first : stop + 1]
        return LeafTargets(
            starts - starts[0], self.members[:, starts[0] : starts[-1]], self.targets
        )


def join(parts: Sequence[LeafTargets]) -> LeafTargets:
    """Of the same forests that `forest.join` joins. Their training rows may differ.

    Targets that no leaf holds are dropped, or a file would give away rows that were left out.
    """
    sources = {id(part.targets): part.targets for part in parts}
    used = {key: np.zeros(len(source), bool) for key, source in sources.items()}
    for part in parts:
        if not used[id(part.targets)].all():
            used[id(part.targets)][part.members // WHOLE] = True
    kept = [source[used[key]] for key, source in sources.items()]
    targets = kept[0] if len(kept) == 1 else np.unique(np.concatenate(kept))
    ranks = {
        key: np.searchsorted(targets, source)
        for key, source in sources.items()
        if not np.array_equal(source, targets)
    }
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    members = [_ranked(part.members, ranks.get(id(part.targets))) for part in parts]
    return LeafTargets(starts, np.ascontiguousarray(np.concatenate(members, axis=1)), targets)


def _ranked(members: np.ndarray, ranks: np.ndarray | None) -> np.ndarray:
    """With each old rank's new one, if they have changed."""
    return members if ranks is None else ranks[members // WHOLE] * WHOLE + members % WHOLE


def predict_quantiles(
    backend: Backend,
    forest: Forest,
    table: Table,
    listed: LeafTargets,
    quantiles: np.ndarray,
    skipped: Callable[[slice], np.ndarray] | None = None,
) -> Array:
    """float64 (rows, outputs, quantiles). `skipped` masks (rows, trees) that are to be left out."""
    xp, shape = backend.xp, (forest.n_outputs, len(quantiles))
    if not table.on_device:
        check_room_for_values(table.n_rows, shape[0] * shape[1], "Predict fewer rows at a time.")
    arrays = forest.offsets, listed.starts, listed.members, listed.targets
    record = Members(*arrays, forest.n_trees, listed.members.shape[1], forest.n_outputs)
    with backend.running():
        trees, members = held(backend, forest), backend.hold(listed, record)
        out = array_module(table.blocks[0]).empty((table.n_rows, *shape))
        row_bytes = 8 * (2 * forest.n_trees + shape[0] * shape[1] + table.n_stored // table.n_rows)
        step = min(_MOST_ROWS[backend.name], backend.batch_bytes() // row_bytes)
        step = min(step, _MOST_SEARCHES // (forest.n_trees * shape[0] * shape[1]))
        wanted = backend.from_host(quantiles, np.float64)
        for rows, some in batches(table, max(1, step)):
            leaves, found = (
                backend.apply(trees, backend.load(some)),
                xp.zeros((some.n_rows, *shape)),
            )
            if skipped:
                leaves = xp.where(backend.from_host(skipped(rows), bool), SKIPPED, leaves)
            backend.find_quantiles(members, Asked(leaves, wanted, len(quantiles), found))
            out[rows] = beside(table, backend, found)
    return out
