"""What the nodes of a monotonic forest answer: their own values, clipped to `kernels.bands`."""

import numpy as np

from gputree.kernels.bands import clip, middle_of, narrowed
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.routing import feature_of, right_of


@kernel
def _clip(
    splits: np.ndarray, directions: np.ndarray, values: np.ndarray, bands: np.ndarray
) -> None:
    for node in range(len(values)):
        link = splits[node, 1]
        if right_of(link):
            low, high, rise = bands[node, 0], bands[node, 1], int(directions[feature_of(link)])
            left, right = node + 1, node + right_of(link)
            middle = middle_of(values[left], values[right])
            for child in (left, right):
                own_rise = rise if child == right else -rise
                bands[child, 0], bands[child, 1] = narrowed(low, high, middle, own_rise)
                values[child] = clip(values[child], bands[child, 0], bands[child, 1])


def clipped(splits: np.ndarray, values: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`values` are each node's mean, or its second class's share."""
    values = values.copy()
    _clip(splits, directions, values, np.tile([-np.inf, np.inf], (len(values), 1)))
    return values
