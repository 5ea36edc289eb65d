"""Random draws as hashes of a key, so that no draw depends on the order of work.

A root's key comes from its tree's seed, and a child's from its parent's key and its side.
"""

import functools
from typing import Any

import numpy as np

from gputree.kernels.floats import mul
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.portable import portable
from gputree.kernels.table import Array

# Streams of a node's key. Each feature has its own from FEATURES on.
LEFT, RIGHT, ROWS, ORDER, FEATURES = range(5)


@portable
def derive(key: Any, stream: Any) -> Any:
    """SplitMix64's output for a key and a counter, as an int64."""
    z = np.uint64(np.int64(key)) + (np.uint64(stream) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(z ^ (z >> np.uint64(31)))


def derive_all(keys: Any, streams: Any) -> np.ndarray:
    """`derive` on the host, where the wrapping of arrays raises no warning."""
    return derive(*np.broadcast_arrays(np.atleast_1d(keys), streams))


@portable
def uniform(key: Any) -> Any:
    """A float in [0, 1)."""
    return mul(np.float64(key & (2**53 - 1)), 2.0**-53)


@portable
def drawn_row(key: int, draw: int, n_rows: int, weighted: bool, cumulative: Array) -> int:
    """One draw of the bootstrap of the tree whose root has `key`."""
    share = uniform(derive(derive(key, ROWS), draw))
    if not weighted:
        return np.int64(mul(share, np.float64(n_rows)))
    row, remaining = 0, n_rows  # the first row whose cumulative odds exceed the share
    while remaining > 1:
        half = remaining >> 1
        row, remaining = (
            choose(cumulative[row + half - 1] > share, row, row + half),
            remaining - half,
        )
    return row


@portable
def _n_shuffles(n_features: int) -> int:
    return 64 if n_features <= 1024 else 4  # many features have rotations enough


@functools.lru_cache(maxsize=4)
def shuffles(n_features: int) -> np.ndarray:
    keys = derive_all(0, np.arange(_n_shuffles(n_features) * n_features))
    return np.argsort(keys.reshape(-1, n_features), axis=1).astype(np.int32)


@functools.lru_cache(maxsize=4)
def positions(n_features: int) -> np.ndarray:
    """The inverse of each of the `shuffles`."""
    inverse = np.empty_like(shuffles(n_features))
    np.put_along_axis(inverse, shuffles(n_features), np.arange(n_features, dtype=np.int32), 1)
    return inverse


@portable
def order_of(key: int) -> int:
    return derive(key, ORDER)


@portable
def _parts_of(order: int, n_features: int) -> tuple[int, int, int]:
    """A node's two shuffles, and the rotation between them."""
    mask = _n_shuffles(n_features) - 1
    return (order >> 40) & mask, (order >> 48) & mask, ((order & (2**38 - 1)) * n_features) >> 38


@portable
def drawn_feature(shuffles: Array, n_features: int, order: int, slot: int) -> int:
    """The feature at `slot` in a node's own permutation; `order` is `order_of` its key.

    Two stock shuffles with a rotation between them need no memory for each node, and the rotation
    makes every feature equally likely in every slot.
    """
    first, second, rotation = _parts_of(order, n_features)
    turned = shuffles[first * n_features + slot] + rotation
    turned = turned if turned < n_features else turned - n_features
    return np.int64(shuffles[second * n_features + turned])


@portable
def slot_of(positions: Array, n_features: int, order: int, feature: int) -> int:
    """The inverse of `drawn_feature`."""
    first, second, rotation = _parts_of(order, n_features)
    turned = positions[second * n_features + feature] - rotation
    return np.int64(positions[first * n_features + turned + (n_features & (turned >> 63))])
