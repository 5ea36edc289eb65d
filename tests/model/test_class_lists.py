"""Many classes: leaves that list theirs act as a table of every node's would, in less memory."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gputree as gt
from gputree.kernels.cpu import backend as cpu_backend
from gputree.kernels.cpu import batch
from gputree.model import prediction
from gputree.model.class_lists import ClassLists
from gputree.model.stats import ClassTable
from growth_cases import CRITERIA, assert_identical, assert_same_arrays, estimator, table, weights
from oracle import Judge


def with_a_table(model, X, y, w):
    """The same tree, whose nodes hold what the rows that pass them add up to."""
    forest = model._forest
    assert isinstance(forest.stats, ClassLists)
    hot = np.hstack([labels[:, None] == np.unique(labels) for labels in y.reshape(len(y), -1).T])
    sums = model.decision_path(X).T @ (hot * np.reshape(1.0 if w is None else w, (-1, 1)))
    forest = dataclasses.replace(forest, stats=ClassTable(sums, forest.n_classes))
    return clone(model)._restore(model._fitted._replace(forest=forest))


@pytest.mark.parametrize("criterion", CRITERIA[:4])
@pytest.mark.parametrize(("outputs", "kind"), [(1, None), (2, "whole"), (1, "fractional")])
def test_the_oracle_agrees(criterion, outputs, kind):
    (X, y), w = table(criterion, 150, levels=9, classes=20, outputs=outputs), weights(kind, 150)
    model = estimator(criterion, backend="numpy", min_impurity_decrease=0.004).fit(X, y, w)
    Judge(model, X, y, w).check_all()


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("outputs", "kind"), [(1, None), (3, "whole")])
def test_all_that_follows_from_the_weights(criterion, outputs, kind):
    (X, y), w = table(criterion, 400, classes=25, outputs=outputs), weights(kind, 300)
    train, held_out = (X[:300], y[:300], w), (X[300:], y[300:])
    listed = estimator(criterion, backend="numpy", min_samples_leaf=2).fit(*train)
    tabled = with_a_table(listed, *train)
    for way in ({"ccp_alpha": 0}, {"ccp_alpha": 0.008}, dict(zip("Xy", held_out, strict=True))):
        ours, theirs = listed.prune(**way), tabled.prune(**way)
        assert ours.get_n_leaves() > 1
        assert_identical(ours, theirs, X)
        assert_array_equal(ours.feature_importances_, theirs.feature_importances_)
        assert gt.export_text(ours, show_weights=True) == gt.export_text(theirs, show_weights=True)
        assert gt.export_graphviz(ours, filled=True) == gt.export_graphviz(theirs, filled=True)


def test_pruning_changes_no_bit_of_the_nodes_that_stay():
    (X, y), w = table("gini", 300, classes=30), weights("fractional", 300)
    whole = estimator("gini").fit(X, y, w)
    pruned = whole.prune(ccp_alpha=0.01)
    for name in ("value", "impurity", "weighted_n_node_samples"):
        assert_array_equal(getattr(pruned.tree_, name)[:2], getattr(whole.tree_, name)[:2])


@pytest.mark.parametrize("kind", [None, "fractional"])
@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 25}], ids=str)
def test_the_order_of_work_leaves_no_trace(monkeypatch, kind, limit):
    (X, y), w = table("gini", 600, classes=60), weights(kind, 600)
    model = estimator("gini", "ExtraTrees", backend="numpy", n_estimators=6, **limit)
    at_once = clone(model).fit(X, y, w)
    monkeypatch.setattr(batch, "FINISH_ROWS", 20)
    monkeypatch.setattr(cpu_backend, "BATCH_BYTES", 1)
    for count in (2, 6):
        model.set_params(n_estimators=count, warm_start=True).fit(X, y, w)
    assert_same_arrays(at_once, model)
    model.estimators_ = model.estimators_
    assert_same_arrays(at_once, model)


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_both_backends_list_alike(class_weight):
    X, y = table("entropy", 200, classes=60, outputs=2)
    options = {"n_estimators": 2, "max_depth": 6, "oob_score": True, "class_weight": class_weight}
    fits = [
        estimator("entropy", "RandomForest", backend=name, **options).fit(X, y)
        for name in ("cuda", "numpy")
    ]
    assert_same_arrays(*fits)
    assert_identical(*fits, X)
    assert_array_equal(*(fit.oob_decision_function_ for fit in fits))


@pytest.mark.parametrize("outputs", [1, 2])
def test_labels_come_a_few_rows_at_a_time(backend, monkeypatch, outputs):
    X, y = table("gini", 100, classes=20, outputs=outputs)
    model = estimator("gini", "RandomForest", backend="numpy", n_estimators=3).fit(X, y)
    expected = np.argmax(model.predict_proba(X), -1).T
    monkeypatch.setitem(prediction._SHARES_AT_ONCE, backend, 600)
    assert_array_equal(model.set_params(backend=backend).predict(X), expected)


def test_exports_predict_alike():
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = table("gini", 300, classes=20, outputs=2)
    model = estimator("gini", "RandomForest", n_estimators=3, min_samples_split=5).fit(X, y)
    assert_allclose(model.to_sklearn().predict_proba(X), model.predict_proba(X))
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    _, *shares = session.run(None, {session.get_inputs()[0].name: X})
    assert_allclose(shares, model.predict_proba(X))


def test_memory_follows_the_rows(tmp_path):
    def use(rows, classes):
        X, y = table("gini", rows, classes=classes)
        model = estimator("gini", "RandomForest", backend="numpy", n_estimators=2, n_jobs=1)
        model.fit(X, y).save(tmp_path / "model")
        tree = gt.load(tmp_path / "model")[0]
        tree.prune(X, y), tree.prune(ccp_alpha=1e-3), model.feature_importances_
        gt.export_text(tree, max_depth=3), gt.export_graphviz(tree, max_depth=1, filled=True)
        return model

    use(100, 20)  # compiles
    tracemalloc.start()
    try:
        model = use(6000, 2000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 15e6 < 4 * 2000 * model[0].tree_.node_count / 3
    assert max(len(pickle.dumps(model)), (tmp_path / "model").stat().st_size) < 2 * 6000 * 60
