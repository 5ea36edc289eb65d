"""Legal inputs at the edges: odd shapes, scales and ties."""

import tracemalloc

import numpy as np
import pytest

import gputree as gt
from growth_cases import assert_identical


def test_the_least_leaf_weight_may_be_met_exactly(backend):
    X = np.arange(20.0)[:, None]
    tree = gt.DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=0.25, backend=backend)
    assert tree.fit(X, X[:, 0] < 2, np.full(20, 0.3)).tree_.threshold[0] == 4.5


@pytest.mark.parametrize("exponent", [-600, 600])
def test_best_first_growth_has_no_scale(exponent):
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.sin(X[:, 0]) + X[:, 1] ** 2
    plain, scaled = (
        gt.DecisionTreeRegressor(max_leaf_nodes=12, random_state=0).fit(X, np.ldexp(y, e))
        for e in (0, exponent)
    )
    np.testing.assert_array_equal(scaled.predict(X), np.ldexp(plain.predict(X), exponent))


def test_poisson_finds_a_small_step_on_a_large_level(backend):
    X = np.c_[np.random.default_rng(0).random(200), np.arange(200)]
    tree = gt.DecisionTreeRegressor(criterion="poisson", max_depth=1, backend=backend)
    tree.fit(X, 1e9 + (X[:, 1] >= 130))
    assert (tree.tree_.feature[0], tree.tree_.threshold[0]) == (1, 129.5)


def test_poisson_separates_tiny_positive_targets(backend):
    X, y = np.arange(3)[:, None], np.array([1e-30, 2e-30, 1e30])
    tree = gt.DecisionTreeRegressor(criterion="poisson", backend=backend).fit(X, y)
    np.testing.assert_array_equal(tree.predict(X), y)


def test_the_mean_of_huge_targets_stays_finite(backend):
    y = np.array([1.7e308, -1.7e308, 0])
    forest = gt.RandomForestRegressor(4, bootstrap=False, backend=backend).fit(np.eye(3), y)
    np.testing.assert_array_equal(forest.predict(np.eye(3)), y)


def peak_bytes(model, X, y):
    model.fit(X, y)  # compiling is not counted, and a wide table has kernels of its own
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_short_wide_table_takes_memory_in_proportion():
    X = np.random.default_rng(0).random((60, 50_000), np.float32)
    forest = gt.RandomForestClassifier(2, backend="numpy", n_jobs=2)
    assert peak_bytes(forest, X, np.arange(60) % 2) < 8 * X.nbytes


def test_many_classes_reserve_no_room_for_nodes_that_cannot_grow():
    X = np.random.default_rng(0).random((60_000, 2))
    tree = gt.DecisionTreeClassifier(min_samples_leaf=5000, backend="numpy", n_jobs=1)
    assert peak_bytes(tree, X, (X[:, 0] * 3000).astype(int)) < 50e6


@pytest.mark.cuda
def test_features_binned_in_several_rounds_give_the_same_tree():
    X = np.random.default_rng(0).normal(size=(40, 1100))
    X[::7, 1090] = np.nan
    y = np.nan_to_num(X[:, 1090]) > 0
    on_cpu, on_gpu = (
        gt.DecisionTreeClassifier(backend=name, random_state=0).fit(X, y)
        for name in ("numpy", "cuda")
    )
    assert on_cpu.tree_.feature[0] == 1090
    assert_identical(on_cpu, on_gpu, X)


@pytest.mark.cuda
def test_a_tree_that_outgrows_the_budget_goes_by_shards_unless_its_table_is_on_the_gpu():
    import cupy

    X = np.random.default_rng(0).random((4000, 2))
    tree = gt.DecisionTreeRegressor(backend="cuda", memory_budget=500_000)
    tree.set_params(max_depth=2).fit(cupy.asarray(X), X[:, 0])
    with pytest.raises(MemoryError, match=r"need at least [\d,]+ bytes.*500,000 bytes"):
        tree.set_params(max_depth=None).fit(cupy.asarray(X), X[:, 0])
    assert tree.fit(X, X[:, 0]).get_n_leaves() == len(X)
