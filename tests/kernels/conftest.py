"""A frontier at its roots, so that a test can run one stage and look at what it made."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from gputree.backends import choose_backend
from gputree.growth.recipe import Categories, Examples, Recipe
from gputree.growth.sampling import root_keys
from gputree.growth.setup import set_up
from gputree.kernels.backend import Needs
from gputree.kernels.cpu import batch
from gputree.kernels.table import Table
from gputree.kernels.trees import empty_lists, most_listed


class Planted(NamedTuple):
    frontier: Any
    job: Any
    host: Any  # brings an array there


@pytest.fixture
def device(backend):
    found = choose_backend(backend, 2, work=0)
    with found.running():
        yield found


@pytest.fixture
def plant(device, monkeypatch):
    """`plant(X, y)` gives one tree's root. Whole `y` are classes. The CPU sets no node aside."""
    monkeypatch.setattr(batch, "FINISH_ROWS", 0)

    def plant(X, y, weights=None, groups=(), **recipe):
        n_classes = () if y.dtype.kind == "f" else (int(y.max()) + 1,)
        categories = {f: Categories(int(np.nanmax(X[:, f])) + 1, 0.0) for f in groups}
        examples = Examples(Table((X,)), categories, y[:, None], n_classes, weights)
        asked = {"criterion": "gini" if n_classes else "squared_error", "splitter": "best"}
        job, rows = set_up(
            device, examples, Recipe(**asked | {"max_features": X.shape[1]} | recipe)
        )
        job = job._replace(lists=empty_lists(device.xp, most_listed(job, rows.most, 2 * len(X))))
        device.trees_at_once(job, Needs(len(X), rows.most, 2 * len(X), 0))
        frontier = device.plant(job, root_keys(np.array([0])), rows.counts, rows.most)
        return Planted(frontier, job, device.to_host)

    return plant
