"""Fits on a real cluster of processes, against local fits."""

import gc
import itertools
import os
import signal
import time

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import gputree as gt
from gputree.cli import run
from gputree.synthetic import make_table
from growth_cases import assert_same_arrays, estimator, table, weights, with_categories

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

from gputree.dask import fit, predict  # noqa: E402
from gputree.dask.cluster import wait_for  # noqa: E402
from gputree.dask.partitions import Partitions  # noqa: E402

pytestmark = pytest.mark.xdist_group("dask")  # they share one cluster


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        cluster.new_spec["options"]["nthreads"] = 2  # a mix of workers
        cluster.scale(3)
        with distributed.Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(3)
            yield client


@pytest.fixture(scope="module")
def frame():
    X, y = make_table(1500, 5, None)
    rng = np.random.default_rng(0)
    X[rng.random(X.shape) < 0.1] = np.nan
    table = pd.DataFrame(X).add_prefix("x")
    table["few"] = np.where(y > 1, "high", rng.choice(["a", "b"], len(y)))
    table["many"] = [f"level {n}" for n in rng.integers(400, size=len(y))]
    return table, pd.Series(y)


SHARDED = {"memory_budget": 40_000}  # too little for any worker to hold one of these tables


def partitioned(X, cuts):
    """A lazy frame or series whose partitions end at these rows. Some may be empty."""
    edges = [0, *sorted(cuts), len(X)]
    return dd.from_delayed(
        [dask.delayed(X.iloc[a:b]) for a, b in itertools.pairwise(edges)], X.iloc[:0]
    )


def set_status(status, dask_worker):
    dask_worker.memory_manager.memory_pause_fraction = False  # or it would undo this
    dask_worker.status = distributed.Status[status]


def assert_same_model(model, expected):
    assert_same_arrays(model, expected)
    np.testing.assert_array_equal(model._seeds, expected._seeds)
    assert getattr(model, "oob_score_", None) == getattr(expected, "oob_score_", None)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    "estimator",
    [
        gt.RandomForestClassifier(30, oob_score=True, class_weight="balanced_subsample"),
        gt.RandomForestRegressor(30, oob_score=True, max_features=0.5),
        gt.ExtraTreesRegressor(3, max_depth=5, ccp_alpha=0.001),
        gt.DecisionTreeClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_model_is_the_local_one(client, frame, estimator):
    X, y = frame
    y = y.round().clip(-1, 2) if hasattr(estimator, "predict_proba") else y
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    estimator.set_params(random_state=3)
    expected, done = clone(estimator).fit(X, y, weights), []
    assert fit(estimator, X, y, weights, client=client, progress=done.append) is estimator
    assert_same_model(estimator, expected)
    assert sum(done) == expected._forest.n_trees
    assert estimator.get_params() == expected.get_params()


def test_many_classes(client, frame):
    X, y = frame[0], frame[1].rank() // 30
    model = gt.RandomForestClassifier(4, random_state=0)
    assert_same_model(fit(clone(model), X, y, client=client), model.fit(X, y))


def test_dask_collections_and_warm_start(client, frame):
    X, y = frame
    lazy = dd.from_pandas(X, npartitions=3), da.from_array(y.to_numpy(), 400)
    model = fit(gt.RandomForestRegressor(2, random_state=0, warm_start=True), *lazy, client=client)
    fit(model.set_params(n_estimators=5), *lazy, client=client)
    assert_same_model(model, gt.RandomForestRegressor(5, random_state=0).fit(X, y))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@settings(max_examples=8, phases=[Phase.generate])
@given(
    criterion=st.sampled_from(["gini", "squared_error"]),
    family=st.sampled_from(["DecisionTree", "RandomForest"]),
    kind=st.sampled_from([None, "whole", "fractional"]),
    cuts=st.lists(st.integers(0, 900), max_size=3),
    other_cuts=st.lists(st.integers(0, 900), max_size=2),
    n_workers=st.integers(1, 3),
)
def test_any_partitioning_gives_the_local_model(
    client, criterion, family, kind, cuts, other_cuts, n_workers
):
    X, y = table(criterion, 900, 4, gaps=0.05)
    order = np.argsort(y, kind="stable")  # so that a class may be in one partition alone
    X, y, w = with_categories(X[order], (5, 500)), pd.Series(y[order]), weights(kind, 900)
    forest = {"n_estimators": 2, "oob_score": True} if family == "RandomForest" else {}
    model = estimator(criterion, family, **forest)
    lazy = partitioned(X, cuts), partitioned(y, other_cuts), w
    # By shards here first, or every worker would compile the same kernels at once.
    clone(model).set_params(**SHARDED).fit(X, y, w)
    idle = sorted(client.nthreads())[n_workers:]
    for worker in idle:
        client.run(set_status, "paused", workers=[worker])
    try:
        sharded = fit(clone(model).set_params(**SHARDED), *lazy, client=client)
    finally:
        client.run(set_status, "running")
    assert_same_model(sharded, model.fit(X, y, w))


def test_the_client_is_sent_no_rows_but_the_sample(client, monkeypatch):
    X, y = make_table(300_000, 10)
    lazy = da.from_array(X, (70_000, 4)), da.from_array(y, 100_000)
    received, gather = [], client.gather

    def weighed(futures):
        received.append(dask.sizeof.sizeof(found := gather(futures)))
        return found

    monkeypatch.setattr(client, "gather", weighed)
    model = gt.DecisionTreeClassifier(max_depth=6, random_state=0)
    for budget in (None, 4_000_000):
        assert_same_model(
            fit(clone(model).set_params(memory_budget=budget), *lazy, client=client),
            model.fit(X, y),
        )
    assert max(received) < X.nbytes / 8


def test_a_local_table_that_no_worker_has_room_for(client, frame):
    model = gt.ExtraTreesRegressor(2, random_state=0, max_depth=6)
    assert_same_model(
        fit(clone(model).set_params(**SHARDED), *frame, client=client), model.fit(*frame)
    )


def test_a_table_too_large_for_the_cluster_is_refused_with_sizes(client):
    X = da.broadcast_to(da.zeros(1000, np.float32), (2 * 10**9, 1000), (10**9, 1000))
    with pytest.raises(
        MemoryError, match=r"10,000,000,000,000 bytes.* 3 Dask worker\(s\) have [\d,]+"
    ):
        fit(gt.RandomForestClassifier(), X, X[:, 0], client=client)


def test_lengths_that_differ_are_refused(client):
    with pytest.raises(ValueError, match="X has 10 rows, but y has 9"):
        fit(gt.DecisionTreeRegressor(), da.ones((10, 2), chunks=4), np.ones(9), client=client)


def test_a_random_step_that_x_and_y_share_runs_once(client):
    labels = np.arange(600) % 2
    lazy = dd.from_pandas(pd.DataFrame({"x": labels, "other": 0, "y": labels}), npartitions=12)
    lazy = lazy.map_partitions(lambda part: part.sample(frac=1))
    model = fit(gt.DecisionTreeClassifier(), lazy[["x", "other"]], lazy["y"], client=client)
    np.testing.assert_array_equal(model.tree_.impurity, [0.5, 0, 0])


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ("label", None, "y must have shape"),
        ([*"abababab", "a", np.nan], None, "missing label"),
        (np.ma.masked_equal(np.arange(10) % 3, 2), None, "missing label"),
        (da.ma.masked_equal(da.arange(10, chunks=3), 1), None, "missing label"),
        (np.arange(10), np.ma.masked_equal(np.arange(10.0), 5), "number for every row"),
    ],
    ids=["a name", "a list with a gap", "masked", "masked and lazy", "masked weights"],
)
def test_bad_targets_are_refused_as_in_a_local_fit(client, y, weights, message):
    with pytest.raises(ValueError, match=message):
        fit(gt.DecisionTreeClassifier(), da.ones((10, 2), chunks=4), y, weights, client=client)


def test_inputs_that_have_no_partitions(client):
    pa, ds = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.dataset")
    X, y = make_table(300, 3)
    rows, lazy = pd.DataFrame(X).add_prefix("x"), da.from_array(X, (100, -1))
    model = gt.DecisionTreeClassifier(random_state=0)
    expected = clone(model).fit(X, y, 2.0)
    for inputs in [
        (lazy, dask.delayed(y), da.ones(2).sum()),
        (lazy, pa.array(y), [2] * len(y)),
        (da.from_array(rows.to_records(index=False), 100), y, 2),
        (ds.dataset(pa.Table.from_pandas(rows.assign(y=y, w=2))), "y", "w"),
    ]:
        assert_same_model(fit(clone(model), *inputs, client=client), expected)


def test_a_fit_that_fails_leaves_nothing_on_the_workers(client):
    def keys():
        gc.collect()
        return client.run_on_scheduler(lambda dask_scheduler: set(dask_scheduler.tasks))

    before, deadline = keys(), time.monotonic() + 20
    with pytest.raises(ValueError, match="requires y"):
        fit(gt.DecisionTreeClassifier(), da.ones((11, 3), chunks=4), None, client=client)
    while left := keys() - before:
        assert time.monotonic() < deadline, left


def test_a_quantile_forest(client, frame):
    X, y = frame
    model = gt.RandomForestQuantileRegressor(3, random_state=0)
    shared = fit(clone(model), partitioned(X, [700]), y, client=client)
    np.testing.assert_array_equal(shared.predict(X, 0.9), model.fit(X, y).predict(X, 0.9))


def test_a_worker_s_error_reaches_the_caller(client):
    estimator = gt.RandomForestClassifier(4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gt, "__version__", "0.0.0")
        with pytest.raises(RuntimeError, match=r"the client has 0\.0\.0"):
            fit(estimator, *make_table(100, 2), client=client)
    assert not hasattr(estimator, "classes_")


def test_predict_maps_over_arrays_and_frames(client, frame):
    X, y = frame
    model = gt.RandomForestClassifier(3, random_state=0).fit(X, np.where(y > 1, "up", "down"))
    lazy = dd.from_pandas(X, npartitions=3)
    lazy = lazy[lazy.index.to_series() >= 500]  # leaves a partition empty
    labels = client.compute(predict(model, lazy), sync=True)
    assert labels.to_dict() == dict(zip(range(500, 1500), model.predict(X[500:]), strict=True))
    shares = client.compute(predict(model, lazy, "predict_proba"), sync=True)
    np.testing.assert_array_equal(shares[["down", "up"]], model.predict_proba(X[500:]))

    X, y = make_table(500, 4, 3)
    model = gt.RandomForestClassifier(3).fit(X, y)
    for method in ("predict", "predict_proba"):
        mapped, expected = (
            predict(model, da.from_array(X, (200, 3)), method),
            getattr(model, method)(X),
        )
        assert (mapped.shape, mapped.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(client.compute(mapped, sync=True), expected)
    with pytest.raises(TypeError, match="Dask array or frame"):
        predict(model, X)


def test_train_with_a_scheduler(client, frame, tmp_path, monkeypatch):
    pytest.importorskip("duckdb")
    monkeypatch.chdir(tmp_path)
    frame[0].assign(y=frame[1]).to_csv("t.csv", index=False)
    train = ["train", "t.csv", "-t", "y", "--trees", "6", "-o"]
    assert run([*train, "local.gputree"]) == 0
    with distributed.get_task_stream(client) as stream:
        assert run([*train, "shared.gputree", "--scheduler", client.scheduler.address]) == 0
    assert stream.data
    assert_same_model(gt.load("shared.gputree"), gt.load("local.gputree"))


def interrupted(client, budget, strike):
    """Whether a fit gives the local model if `strike` is called once its first trees are grown."""
    X, y = make_table(4000, 6)
    n_trees, struck = 6 if budget else 40, []
    model = gt.RandomForestClassifier(n_trees, random_state=0, max_depth=6, oob_score=True)

    def once(_):
        if not struck:
            struck.append(strike())

    lazy = da.from_array(X, (1000, -1)), da.from_array(y, 1000)
    shared = clone(model).set_params(memory_budget=budget)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gputree.dask.pool._MOST_TREES", 3)  # so that half are still to grow
        clone(shared).fit(X, y)  # or every worker would compile the same kernels at once
        fit(shared, *lazy, client=client, progress=once)
    assert struck
    assert_same_model(shared, model.fit(X, y))


def fullest_worker(client):
    return max(client.has_what().items(), key=lambda item: len(item[1]))[0]


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("budget", [None, 100_000], ids=["shares", "shards"])
def test_a_worker_that_is_paused_during_the_fit(client, budget):
    try:
        interrupted(
            client,
            budget,
            lambda: client.run(set_status, "paused", workers=[fullest_worker(client)]),
        )
    finally:
        client.run(set_status, "running")


def test_a_task_that_waits_on_a_paused_worker_is_moved(client):
    """The worker pauses as the task arrives, before the scheduler hears of it."""
    victim = min(client.nthreads())

    def set_running(running, dask_worker):
        dask_worker.state.running = running

    client.run(set_running, False, workers=[victim])
    try:
        stuck = client.submit(os.getpid, workers=[victim], allow_other_workers=True, pure=False)
        with pytest.raises(TimeoutError):
            stuck.result(0.3)
        client.run(set_status, "paused", workers=[victim])
        wait_for(client, [stuck])
    finally:
        client.run(set_status, "running")
    assert stuck.result() != client.run(os.getpid)[victim]


def kill_fullest_worker(client):
    victim = fullest_worker(client)
    os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("budget", [None, 100_000], ids=["shares", "shards"])
def test_a_worker_that_is_killed_during_the_fit(client, budget):
    interrupted(client, budget, lambda: kill_fullest_worker(client))


def test_a_partition_that_is_shuffled_anew_before_it_is_read_is_an_error(client, monkeypatch):
    """A new block takes its place here, as it would after its worker's death."""
    X, measured = np.arange(1000.0).reshape(-1, 2), Partitions._measured

    def then_changed(partitions, blocks):
        found = measured(partitions, blocks)
        blocks[0] = partitions.pool.share(X[::-1])
        return found

    monkeypatch.setattr(Partitions, "_measured", then_changed)
    with pytest.raises(RuntimeError, match="came out differently"):
        fit(gt.DecisionTreeRegressor(), da.from_array(X), X[:, 0], client=client)


def test_a_partition_that_comes_out_differently_is_an_error(client, monkeypatch):
    unseeded = dask.delayed(lambda: np.random.default_rng().random((500, 2)))
    X = da.from_delayed(unseeded(), (500, 2), float)
    shards = Partitions.shards

    def then_lost(partitions, *arguments):
        kept = shards(partitions, *arguments)
        # From a copy of the partition on another worker, the shard would come out the same.
        holders = client.who_has([*kept, *partitions._columns[0].blocks]).values()
        for pid in client.run(os.getpid, workers=list(set().union(*holders))).values():
            os.kill(pid, signal.SIGKILL)
        return kept

    monkeypatch.setattr(Partitions, "shards", then_lost)
    with pytest.raises(RuntimeError, match="came out differently"):
        fit(gt.DecisionTreeRegressor(**SHARDED), X, np.arange(500.0), client=client)
