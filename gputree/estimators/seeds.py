"""A seed for each tree, from `random_state`."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gputree.estimators.parameters import is_whole

_SEEDS = 2**31 - 1


def draw_seeds(random_state: Any, start: int, stop: int) -> np.ndarray:
    """The seeds of trees `start` to `stop`, the same whether they are drawn at once or in parts."""
    if isinstance(random_state, np.random.Generator):
        return random_state.integers(_SEEDS, size=stop - start)
    # An int starts its stream again, where a generator has already moved past the earlier trees.
    skip = start if is_whole(random_state) else 0
    stream = check_random_state(random_state)
    return stream.randint(_SEEDS, size=skip + stop - start, dtype=np.int64)[skip:]
