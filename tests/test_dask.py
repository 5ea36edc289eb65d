"""Fits on a real cluster of processes, against local fits."""

import os
import signal

import numpy as np
import pytest
from sklearn.base import clone

import gputree as gt
from gputree.cli import run
from gputree.synthetic import make_table
from growth_cases import assert_same_arrays

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

from gputree.dask import _grow_share, _Job, fit, predict  # noqa: E402


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        cluster.new_spec["options"]["nthreads"] = 2  # a mix of workers
        cluster.scale(2)
        with distributed.Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2)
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


def test_each_worker_is_sent_the_table_once(client, monkeypatch):
    sent, scatter, shares = [], client.scatter, []

    def counted(data, workers, **options):
        sent.extend(workers)
        return scatter(data, workers, **options)

    monkeypatch.setattr(client, "scatter", counted)
    fit(gt.RandomForestClassifier(40), *make_table(500, 4), client=client, progress=shares.append)
    assert sorted(sent) == sorted(client.nthreads())
    assert len(shares) > len(sent)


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


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, {1, 2}), (-1, {1, 2}), (3, {3})])
def test_a_worker_fits_on_its_own_threads_under_omp_num_threads(client, n_jobs, expected):
    class Counting:
        def _grow(self, *_):
            return self.n_jobs, os.environ["OMP_NUM_THREADS"]

    estimator = Counting()
    estimator.n_jobs = n_jobs
    job = _Job(estimator, None, None, gt.__version__)
    shares = [client.submit(_grow_share, job, [], workers=w, pure=False) for w in client.nthreads()]
    assert {share.forest for share in client.gather(shares)} == expected


def test_a_killed_worker_s_trees_are_grown_again(client):
    X, y = make_table(20_000, 10)
    estimator = gt.RandomForestClassifier(40, random_state=0, oob_score=True)
    pids = client.run(os.getpid)
    # Frozen before it starts its share, and killed once the other worker has finished one.
    victim, submit, lost = min(pids), client.submit, []

    def freeze(*arguments, workers, **options):
        if workers == [victim] and not lost:
            os.kill(pids[victim], signal.SIGSTOP)
            lost.append(arguments[-1])
        return submit(*arguments, workers=workers, **options)

    def kill(_):
        if lost and victim in pids:
            os.kill(pids.pop(victim), signal.SIGKILL)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(client, "submit", freeze)
        fit(estimator, X, y, client=client, progress=kill)
    assert len(lost[0]) > 0
    assert victim not in client.nthreads()
    assert_same_model(estimator, clone(estimator).fit(X, y))
