"""Work that the host cannot hold is refused with the sizes, and small work never asks."""

import pytest
from sklearn.base import clone

from gputree.growth import builder
from gputree.kernels import host_memory
from gputree.kernels.cpu import batch
from growth_cases import assert_same_arrays, estimator, table

SIZES = r"would take [\d,]+ more bytes of memory, and [\d,]+ bytes are free"


@pytest.fixture
def leave(monkeypatch):
    def leave(free):
        monkeypatch.setattr(host_memory, "SMALL_BYTES", 0)
        monkeypatch.setattr(host_memory, "free_bytes", lambda: free)

    return leave


def test_a_forest_is_refused_after_its_first_trees(leave, monkeypatch):
    X, y = table("squared_error", 200, outputs=100)
    grown, grow = [], builder._grow_batch
    monkeypatch.setattr(builder, "_grow_batch", lambda *a: grown.extend(a[3]) or grow(*a))
    leave(10_000_000)
    with pytest.raises(MemoryError, match=f"100 trees of about .*{SIZES}"):
        estimator("squared_error", "RandomForest", backend="numpy").fit(X, y)
    assert 0 < len(grown) < 5


def test_trees_that_stay_small_are_not_refused_for_what_they_might_be(leave):
    X, _ = table("gini", 2000, levels=5)
    model = estimator("gini", "RandomForest", backend="numpy", n_estimators=20)
    roomy = clone(model).fit(X, X[:, 0] > 0)
    leave(500_000)
    assert_same_arrays(model.fit(X, X[:, 0] > 0), roomy)


def test_one_tree_is_stopped_as_it_grows(leave, monkeypatch):
    X, y = table("squared_error", 2000, outputs=20)
    monkeypatch.setattr(batch, "FINISH_BYTES", 20_000)
    monkeypatch.setattr(builder, "assemble", lambda *_: pytest.fail("it grew to the end"))
    leave(100_000)
    with pytest.raises(MemoryError, match=SIZES):
        estimator("squared_error", backend="numpy").fit(X, y)


def test_tables_of_every_class_are_refused(leave, monkeypatch):
    X, y = table("gini", 1000, classes=500)
    model = estimator("gini", "RandomForest", backend="numpy", n_estimators=1).fit(X, y)
    monkeypatch.setattr(builder, "_grow_batch", lambda *_: pytest.fail("growth began"))
    leave(1_000_000)
    with_oob = clone(model).set_params(oob_score=True)
    for ask in (lambda: model.predict_proba(X), lambda: model[0].tree_.value):
        with pytest.raises(MemoryError, match=SIZES):
            ask()
    with pytest.raises(MemoryError, match="oob_score"):
        with_oob.fit(X, y)


def test_a_small_fit_does_not_ask(monkeypatch):
    monkeypatch.setattr(host_memory, "free_bytes", lambda: pytest.fail("it asked"))
    X, y = table("gini", 500, classes=30)
    assert estimator("gini", "RandomForest", backend="numpy").fit(X, y).score(X, y) > 0.9


def test_a_container_s_limit_counts(monkeypatch, tmp_path):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(host_memory, "_LIMITS", (limit, tmp_path / "absent"))
    limit.write_text("max\n")
    assert host_memory.free_bytes() > 0
    limit.write_text("1000\n")
    assert host_memory.free_bytes() == 0
