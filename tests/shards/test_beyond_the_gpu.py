"""Host tables that the GPU cannot hold."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import gputree as gt
from gputree.kernels.cuda.tuning import TUNING
from gputree.synthetic import make_table
from growth_cases import assert_same_arrays

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")]


@pytest.fixture(scope="module")
def table():
    return make_table(60_000, 12)


def test_a_card_smaller_than_the_table_trains_and_predicts(emulator, monkeypatch, table):
    X, y = table
    model = gt.RandomForestClassifier(2, max_depth=7, oob_score=True, random_state=0)
    on_cpu = clone(model).set_params(backend="numpy").fit(X, y)
    monkeypatch.setattr(emulator.memory, "total", emulator.memory.used + X.nbytes * 2 // 3)
    monkeypatch.setattr(TUNING, "copy_bytes", 50_000)  # so that shards go through pinned memory
    model.set_params(backend="cuda").fit(X, y)
    assert model.backend_ == "cuda"
    assert_same_arrays(model, on_cpu)
    np.testing.assert_array_equal(model.oob_decision_function_, on_cpu.oob_decision_function_)
    for method in ("predict", "predict_proba", "apply"):
        np.testing.assert_array_equal(getattr(model, method)(X), getattr(on_cpu, method)(X))


def test_the_budget_bounds_the_gpu_s_memory(emulator, table):
    X, y = table
    held = emulator.memory.used
    gt.DecisionTreeClassifier(max_depth=12, backend="cuda", memory_budget=X.nbytes // 2).fit(X, y)
    assert X.nbytes / 20 < emulator.counts["peak device bytes"] - held <= X.nbytes // 2


def test_a_sparse_table_falls_back_on_the_cpu(table):
    X, y = sparse.csr_array(table[0] * (table[0] > 1)), table[1]
    model = gt.DecisionTreeClassifier(max_depth=3, backend="cuda", memory_budget=100_000)
    with pytest.warns(UserWarning, match="a sparse table needs all the rows at once"):
        assert model.fit(X, y).backend_ == "numpy"
