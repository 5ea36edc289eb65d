"""Tables that are read in batches, and the temporary folder."""

import errno
import itertools
import resource
import signal
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sklearn.base import clone

import gputree as gt
from gputree.growth.binning import SAMPLE
from gputree.shards import loads
from gputree.synthetic import make_table
from growth_cases import assert_same_arrays, estimator, table, weights, with_categories

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
SMALL = 150_000  # bytes


def parts_of(frame, folder, cuts=(0, 700, 701)):
    """A dataset of files, the first of which is empty."""
    whole, edges = pa.Table.from_pandas(frame, preserve_index=False), [0, *cuts, len(frame)]
    for number, (start, stop) in enumerate(itertools.pairwise(edges)):
        pq.write_table(whole[start:stop], folder / f"{number}.parquet", row_group_size=500)
    return ds.dataset(folder)


def mixed_frame(criterion, rows=3000):
    X, y = table(criterion, rows, 5, gaps=0.05)
    frame = with_categories(X, (5, 600))
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) % 97, "D")
    frame["y"] = np.array(["ash", "elm", "oak"])[y] if criterion == "gini" else y
    return frame.assign(w=weights("fractional", rows)).sort_values("y", ignore_index=True)


@pytest.mark.parametrize("budget", [None, SMALL])
@pytest.mark.parametrize(
    ("criterion", "parameters"),
    [("gini", {"class_weight": "balanced"}), ("squared_error", {"max_samples": 0.4})],
)
def test_a_dataset_gives_the_frame_s_model(tmp_path, budget, criterion, parameters):
    frame = mixed_frame(criterion)
    model = estimator(criterion, "RandomForest", n_estimators=10, oob_score=True, **parameters)
    read = clone(model).set_params(memory_budget=budget).fit(parts_of(frame, tmp_path), "y", "w")
    X = frame.drop(columns=["y", "w"])
    model.fit(X, frame["y"], frame["w"])
    assert_same_arrays(read, model)
    assert read.oob_score_ == model.oob_score_
    np.testing.assert_array_equal(read.predict(X), model.predict(X))
    np.testing.assert_array_equal(read.estimators_samples_, model.estimators_samples_)
    read.save(tmp_path / "model")
    assert_same_arrays(gt.load(tmp_path / "model"), model)


def test_a_dataset_on_the_gpu(tmp_path, backend):
    frame = mixed_frame("gini").drop(columns="w")
    model = estimator("gini", max_depth=5)
    small = {"backend": backend, "memory_budget": 1_000_000 if backend == "cuda" else SMALL}
    read = clone(model).set_params(**small).fit(parts_of(frame, tmp_path), "y")
    assert read.backend_ == backend
    assert_same_arrays(read, model.fit(frame.drop(columns="y"), frame["y"]))


def test_warm_start_on_a_dataset(tmp_path):
    frame = mixed_frame("gini").drop(columns="w")
    dataset, model = (
        parts_of(frame, tmp_path),
        gt.ExtraTreesClassifier(3, random_state=0, max_depth=6),
    )
    pieces = clone(model).set_params(warm_start=True, memory_budget=SMALL)
    for count in (1, 3):
        pieces.set_params(n_estimators=count).fit(dataset, "y")
    assert_same_arrays(pieces, model.fit(dataset, "y"))


@pytest.mark.parametrize(
    "model",
    [
        gt.DecisionTreeRegressor(max_bins=None, max_depth=3),
        gt.RandomForestQuantileRegressor(2, max_depth=3),
    ],
    ids=["every threshold", "quantiles"],
)
def test_what_needs_every_row_at_once_reads_the_table_whole(tmp_path, model):
    dataset = parts_of(mixed_frame("squared_error"), tmp_path)
    small = clone(model).set_params(random_state=0, memory_budget=SMALL).fit(dataset, "y")
    assert_same_arrays(small, model.set_params(random_state=0).fit(dataset, "y"))


def test_poisson_checks_its_targets_in_batches(tmp_path):
    model = gt.DecisionTreeRegressor(criterion="poisson", memory_budget=SMALL)
    with pytest.raises(ValueError, match="negative value"):
        model.fit(parts_of(mixed_frame("squared_error"), tmp_path), "y")


def mapped(folder, rows, features=10):
    X, y = make_table(rows, features)
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r"), y


def test_a_copy_of_a_mapped_array_is_an_ordinary_table(tmp_path):
    X, y = mapped(tmp_path, 200)
    model = gt.DecisionTreeClassifier(random_state=0)
    assert_same_arrays(clone(model).fit(X.copy(), y), model.fit(np.array(X), y))


def test_a_mapped_array_trains_within_the_budget(tmp_path):
    X, y = mapped(tmp_path, 600_000, 20)
    model = gt.RandomForestClassifier(2, max_depth=8, random_state=0, backend="numpy")
    small = clone(model).set_params(memory_budget=X.nbytes // 4)
    clone(small).set_params(memory_budget=1_000_000).fit(X[:20_000], y[:20_000])  # to compile
    tracemalloc.start()
    try:
        small.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < small.memory_budget + 4 * SAMPLE * X.shape[1]
    assert_same_arrays(small, model.fit(np.array(X), y))


@pytest.fixture
def spilling(tmp_path):
    """A model that must use a folder, its table, and that folder."""
    (folder := tmp_path / "spill").mkdir()
    model = gt.RandomForestClassifier(2, memory_budget=400_000, temp_folder=folder, backend="numpy")
    return model, *make_table(20_000, 10), folder


def test_the_chosen_folder_is_used_and_left_empty(spilling, monkeypatch):
    model, X, y, folder = spilling
    joined, seen = loads._joined, []
    monkeypatch.setattr(loads, "_joined", lambda *a: seen.extend(folder.rglob("*")) or joined(*a))
    model.fit(X, y)
    assert len(seen) > 2
    assert not list(folder.iterdir())
    model.save(folder / "model")
    assert gt.load(folder / "model").temp_folder is None


def test_ctrl_c_ends_the_tasks_and_leaves_nothing(spilling, monkeypatch):
    model, X, y, folder = spilling
    joined, threads, n_calls = loads._joined, threading.active_count(), []

    def interrupting(*arguments):
        n_calls.append(None)
        if len(n_calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)
        return joined(*arguments)

    monkeypatch.setattr(loads, "_joined", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(n_calls) <= 4
    assert not list(folder.iterdir())
    assert threading.active_count() == threads


def test_a_full_disk_is_named(spilling):
    model, X, y, folder = spilling
    model.fit(X, y)  # the kernels' cache is written first
    before, limits = model.predict(X), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(
            OSError, match=r"spill' is full: this fit wrote [\d,]+ .* temp_folder"
        ) as caught:
            model.fit(X, y)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert not list(folder.iterdir())
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_folder_that_is_not_there_is_named(spilling):
    model, X, y, folder = spilling
    with pytest.raises(OSError, match=r"absent' cannot be written.* temp_folder"):
        model.set_params(temp_folder=folder / "absent").fit(X, y)


def test_verbose_shows_levels_and_rows(spilling, monkeypatch, capsys):
    from rich.progress import Progress

    model, X, y, _ = spilling
    shown, reset = [], Progress.reset
    monkeypatch.setattr(Progress, "reset", lambda *a, **k: shown.append(k) or reset(*a, **k))
    model.set_params(verbose=1).fit(X, y)
    assert {"description": "Binning, rows", "total": 20_000} in shown
    assert {"Level 0, rows", "Level 1, rows", "Finishing, rows"} < {k["description"] for k in shown}
    assert "Growing trees" in capsys.readouterr().err
