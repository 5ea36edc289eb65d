"""What a fit costs the device, by the emulator's counters, and what the compiled kernels hold."""

import functools
import gc
import importlib
import pickle
import pkgutil
import re

import numpy as np
import pytest
from sklearn.base import clone

from growth_cases import assert_identical, estimator, table

pytestmark = pytest.mark.cuda
TASKS = pytest.mark.parametrize("criterion", ["gini", "squared_error"])
SMALL_CHANGE = 64 << 10  # bytes of look-up tables and counters, whatever the table's size
LAUNCHES_A_LEVEL = 14
LAUNCHES_BESIDE_LEVELS = 12  # to bin, to plant, and to sum and place the last leaves


@pytest.fixture
def cost(emulator):
    def cost(model, X, y):
        gc.collect()
        emulator.counts.clear()
        model.set_params(backend="cuda").fit(X, y)
        return emulator.counts.copy()

    cost(estimator("gini"), *table("gini", 10))  # opening the device happens once
    return cost


@TASKS
@pytest.mark.parametrize("parameters", [{}, {"splitter": "random"}, {"max_bins": None}], ids=str)
def test_a_level_takes_two_waits_and_a_few_launches(cost, criterion, parameters):
    X, y = table(criterion, 3000)
    shallow, deep = (estimator(criterion, max_depth=depth, **parameters) for depth in (2, 10))
    few, many = cost(shallow, X, y), cost(deep, X, y)
    assert deep.get_depth() == 10
    assert many["host waits"] - few["host waits"] <= 2 * 8
    assert many["kernel launches"] - few["kernel launches"] <= LAUNCHES_A_LEVEL * 8
    for_sorting = 3 * 8 if "max_bins" in parameters else 0
    assert many["array operations"] - few["array operations"] <= for_sorting


@TASKS
def test_a_forest_of_8_levels_makes_at_most_200_launches_and_array_operations(cost, criterion):
    forest = estimator(criterion, "RandomForest", n_estimators=2, max_depth=8)
    found = cost(forest, *table(criterion, 10_000, classes=2))
    assert [tree.get_depth() for tree in forest] == [8, 8]
    assert found["kernel launches"] + found["array operations"] <= 200


@TASKS
def test_levels_that_outgrow_their_rooms_take_their_own(criterion, monkeypatch):
    monkeypatch.setattr("gputree.kernels.cuda.tuning.TUNING.room_bytes", 10_000)
    X, y = table(criterion, 2000)
    on_gpu, on_cpu = (estimator(criterion, max_depth=7, backend=b) for b in ("cuda", "numpy"))
    assert_identical(on_gpu.fit(X, y), on_cpu.fit(X, y), X)


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
@TASKS
@pytest.mark.parametrize("trees", [2, 16])
def test_launches_follow_the_levels_and_not_the_trees(cost, family, criterion, trees):
    X, y = table(criterion, 1000)
    stump, deep = (
        cost(estimator(criterion, family, n_estimators=trees, max_depth=depth), X, y)
        for depth in (1, 6)
    )
    assert 0 < stump["kernel launches"] <= LAUNCHES_BESIDE_LEVELS + LAUNCHES_A_LEVEL
    assert deep["kernel launches"] - stump["kernel launches"] <= LAUNCHES_A_LEVEL * 5
    assert deep["host waits"] - stump["host waits"] <= 2 * 5


def test_no_histogram_is_launched_on_a_level_without_large_nodes(cost, monkeypatch):
    from gputree.kernels.cuda.launch import Kernel

    launched, launch = [], Kernel.__call__
    monkeypatch.setattr(
        Kernel, "__call__", lambda k, *a, **o: (launched.append(k.name), launch(k, *a, **o))
    )
    X = np.arange(4096.0)[:, None] % 128
    cost(estimator("squared_error"), X, X[:, 0])  # halves at each of 7 levels
    assert launched.count("move") >= 7
    assert (launched.count("count"), launched.count("subtract")) == (3, 2)  # over 512 rows


@TASKS
def test_the_table_goes_up_once_and_only_the_model_comes_down(cost, criterion):
    X, y = table(criterion, 20_000, 16)
    X = X.astype(np.float32)
    forest = estimator(criterion, "RandomForest", n_estimators=3, max_depth=9, max_features=2)
    moved = cost(forest, X, y)
    sampled_rows = 8 * len(X)  # the numbers of the rows that the bins are cut from
    assert moved["bytes to device"] <= X.nbytes + y.nbytes + sampled_rows + SMALL_CHANGE
    assert 0 < moved["bytes to host"] <= len(pickle.dumps(forest)) + SMALL_CHANGE


def test_one_tree_takes_less_device_memory_than_its_table(cost, emulator):
    """Beyond the table itself. The difference of two sizes leaves out the fixed scratch space."""
    peaks = []
    for rows in (100_000, 200_000):
        X, y = table("gini", rows, 28, classes=2)
        peaks.append(cost(estimator("gini", max_depth=2), X.astype(np.float32), y))
    table_bytes = 100_000 * 28 * 4
    growth = peaks[1]["peak device bytes"] - peaks[0]["peak device bytes"]
    assert table_bytes <= growth <= 2 * table_bytes


def test_device_memory_is_given_back():
    import cupy

    X, y = table("gini", 500)
    forest = estimator("gini", "RandomForest", backend="cuda", n_estimators=3)
    clone(forest).fit(X, y)
    gc.collect()
    before = cupy.get_default_memory_pool().total_bytes()
    forest.fit(X, y)
    assert cupy.get_default_memory_pool().total_bytes() <= before


def smallest_budget(model, X, y):
    """The least power of two that a fit accepts, with a table that cannot go by shards."""
    import cupy

    X = cupy.asarray(X)
    for power in range(12, 34):
        try:
            return model.set_params(memory_budget=2**power).fit(X, y).memory_budget
        except MemoryError:
            continue
    raise AssertionError("no budget is enough")


@TASKS
@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees"])
def test_a_memory_budget_changes_no_tree(family, criterion):
    X, y = table(criterion, 3000, gaps=0.05)
    roomy = estimator(criterion, family, backend="cuda", n_estimators=12, max_depth=5).fit(X, y)
    tight = clone(roomy)
    smallest_budget(tight, X, y)
    assert_identical(roomy, tight, X)


def test_a_memory_budget_is_kept_by_smaller_batches(cost, emulator):
    import cupy

    X, y = table("gini", 20_000)
    X = cupy.asarray(X)
    forest = estimator("gini", "RandomForest", n_estimators=24, max_depth=3)
    roomy = cost(forest, X, y)
    held, budget = emulator.memory.used, smallest_budget(forest, X, y)
    tight = cost(forest, X, y)
    assert tight["peak device bytes"] - held <= budget
    assert tight["kernel launches"] > roomy["kernel launches"]


def test_a_gpu_table_with_no_room_for_its_bins_is_refused_before_any_work(emulator, monkeypatch):
    import cupy

    X, y = table("gini", 50_000, 10)
    X = cupy.asarray(X)
    monkeypatch.setattr(emulator.memory, "total", emulator.memory.used + X.nbytes // 8)
    with pytest.raises(MemoryError, match=r"\d.*B.*\d.*B"):
        estimator("gini", backend="cuda").fit(X, y)
    assert emulator.counts["kernel launches"] == 0


@functools.cache
def run_every_kernel():
    from gputree.cli import run

    assert run(["info", "--check"]) == 0


@pytest.fixture
def compiled(emulator):
    """Every kernel of the product's that this process has compiled, by its full name."""
    run_every_kernel()
    functions = {built.py_func: kernel for built, kernel in emulator.kernels.items()}
    names = {f"{f.__module__}.{f.__qualname__}": kernel for f, kernel in functions.items()}
    return {name: kernel for name, kernel in names.items() if name.startswith("gputree.")}


def test_every_kernel_has_run(compiled):
    from gputree.kernels import cuda
    from gputree.kernels.cuda.launch import Kernel

    declared = {
        f"{info.name}.{name}"
        for info in pkgutil.iter_modules(cuda.__path__, cuda.__name__ + ".")
        for name, member in vars(importlib.import_module(info.name)).items()
        if isinstance(member, Kernel)
    }
    assert declared
    assert declared <= compiled.keys()


def test_no_product_can_be_fused(compiled):
    assert compiled
    assert {name: kernel.fusable for name, kernel in compiled.items() if kernel.fusable} == {}


def test_no_registers_spill(compiled):
    assert compiled
    assert {name: k.spilled_bytes for name, k in compiled.items() if k.spilled_bytes} == {}


def test_no_atomic_is_a_compare_and_swap_loop(compiled):
    """In shared memory, only 32-bit integers have an instruction of their own."""
    looped = re.compile(r"(atom|red)\.shared\.\w+\.(.64|f32)|atom\S*\.cas")
    assert any("atom.shared.add.u32" in kernel.ptx for kernel in compiled.values())
    assert [name for name, kernel in compiled.items() if looped.search(kernel.ptx)] == []
