"""A quantile forest's training targets, in their stored form."""

from collections.abc import Mapping

import numpy as np

from gputree.kernels.quantiles import WHOLE
from gputree.model.class_lists import starts_of
from gputree.model.forest import Forest
from gputree.model.leaf_targets import LeafTargets
from gputree.model_file.checks import UNSIGNED, require, require_layout

_LAYOUT = {
    "targets": (1, ("float64",)),
    "member_counts": (1, UNSIGNED),
    "member_ranks": (2, UNSIGNED),
    "member_shares": (2, ("uint32",)),
}


def pack_leaf_targets(forest: Forest, listed: LeafTargets) -> dict[str, np.ndarray]:
    counts = np.diff(listed.starts)[forest.right == 0]
    return {
        "targets": listed.targets,
        "member_counts": counts.astype(np.min_scalar_type(counts.max())),
        "member_ranks": (listed.members >> 32).astype(np.min_scalar_type(len(listed.targets) - 1)),
        "member_shares": listed.members.astype(np.uint32)[:, _after_another(counts)],
    }


def unpack_leaf_targets(forest: Forest, arrays: Mapping[str, np.ndarray]) -> LeafTargets:
    """The kernel trusts that each leaf's members rise, and that their ranks are of targets."""
    require_layout(arrays, _LAYOUT)
    targets, counts, ranks, stored = (arrays[name] for name in _LAYOUT)
    is_leaf, n_members = forest.right == 0, int(counts.sum(dtype=np.uint64))
    require(
        len(counts) == is_leaf.sum()
        and counts.min() > 0
        and ranks.shape == (forest.n_outputs, n_members)
        and stored.shape == (forest.n_outputs, n_members - len(counts))
        and ranks.max() < min(len(targets), 2**31 - 1),
        "its training targets do not match its leaves",
    )
    later, shares = _after_another(counts), np.zeros(ranks.shape, np.uint32)
    shares[:, later] = stored
    falls = (ranks[:, 1:] < ranks[:, :-1]) | (shares[:, 1:] < shares[:, :-1])
    require(
        np.isfinite(targets).all()
        and (targets[1:] > targets[:-1]).all()
        and not (falls & later[1:]).any(),
        "its training targets are not finite and in order",
    )
    sizes = np.zeros(len(is_leaf), np.int64)
    sizes[is_leaf] = counts
    return LeafTargets(starts_of(sizes), ranks.astype(np.int64) * WHOLE + shares, targets)


def _after_another(counts: np.ndarray) -> np.ndarray:
    """A mask of the members that are not their leaf's first, before which lies no weight."""
    starts = starts_of(counts)
    later = np.ones(starts[-1], bool)
    later[starts[:-1]] = False
    return later
