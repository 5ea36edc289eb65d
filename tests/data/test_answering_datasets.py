"""Predictions and scores on a dataset are those on its table."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal

import gputree as gt
from gputree.data import answers

K = np.arange(600)
X = pa.table({"x": pa.array(K / 7, mask=K < 100), "tree": np.array(["ash", "elm", "oak"])[K % 3]})
Y = pa.table({"label": np.where(K % 5, "keep", "fell"), "size": K % 11, "w": K % 4})
TABLE = pa.table(Y.columns + X.columns[::-1], Y.column_names + X.column_names[::-1])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(answers, "_BATCH_BYTES", 2000)


@pytest.mark.parametrize(
    ("kind", "y", "methods"),
    [
        (gt.RandomForestClassifier, "label", ["predict", "predict_proba", "apply"]),
        (gt.RandomForestRegressor, ["size", "w"], ["predict"]),
    ],
)
def test_a_dataset_is_answered_as_its_table(kind, y, methods, backend):
    targets = Y[y] if isinstance(y, str) else Y.select(y)
    model = kind(2, max_depth=4, random_state=0, backend="numpy").fit(X, targets)
    model.set_params(backend=backend)
    for method in methods:
        assert_array_equal(getattr(model, method)(ds.dataset(TABLE)), getattr(model, method)(X))
    assert model.score(ds.dataset(TABLE), y, "w") == model.score(X, targets, Y["w"])


def test_a_model_without_names_takes_the_columns_that_are_not_targets():
    model = gt.DecisionTreeRegressor().fit(K[:, None], K % 7)
    assert model.score(ds.dataset(pa.table({"y": K % 7, "k": K})), "y") == 1


def test_faults_are_told_once_and_by_the_whole_datasets_rows():
    model = gt.DecisionTreeClassifier().fit(X, Y["label"])
    with pytest.warns(gt.UnseenLevelWarning) as caught:
        model.predict(ds.dataset(pa.table({"x": K, "tree": K.astype(str).astype("O") + "a"})))
    assert len(caught) == 1
    for table, message in [
        (pa.table({"x": np.where(K == 500, "ask", "1"), "tree": X["tree"]}), "'ask' in row 500"),
        (Y, "lacks the column"),
        (X[:0], "X is empty"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(ds.dataset(table))
    with pytest.raises(TypeError, match=r"to_table\(\)"):
        model.shap_values(ds.dataset(X))
