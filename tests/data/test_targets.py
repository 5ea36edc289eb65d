import datetime as dt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import compute_sample_weight

from gputree.data.cells import distinct
from gputree.data.targets import labels_of, learn_classes, number_labels, read_numbers
from gputree.data.weights import weigh_classes

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")


@given(npst.arrays(npst.integer_dtypes() | npst.unsigned_integer_dtypes(), st.integers(1, 30)))
def test_distinct_is_unique(array):
    for got, expected in zip(distinct(array), np.unique(array, return_inverse=True), strict=True):
        assert_array_equal(got, expected)


@pytest.mark.parametrize("dtype", ["i1", "i8", "f4"])
def test_a_class_that_the_sample_misses_is_found(dtype):
    y = np.full(100_000, -128, dtype)
    y[[1, 3]] = 127, 5
    (classes,), numbers = learn_classes(y, len(y))
    assert_array_equal(classes, [-128, 5, 127])
    assert_array_equal(classes[numbers[:, 0]], y)


def test_class_numbers_are_not_copied():
    y = np.arange(1000) % 7
    assert np.shares_memory(learn_classes(y, len(y))[1], y)


@pytest.mark.parametrize(
    "labels",
    [
        [3, -7, 2**53 + 1],
        [True, False, True],
        [2.0, 1.0, 2.0],
        ["b", "a", "b"],
        [b"b", b"a", b"b"],
        [dt.timedelta(2), dt.timedelta(1), dt.timedelta(2)],
        [dt.datetime(2027, 1, day) for day in (2, 1, 2)],
        [dt.datetime(2027, 1, day, tzinfo=dt.UTC) for day in (2, 1, 2)],
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "container",
    [list, np.array, pd.Series, pd.array, pd.Categorical, pd.Index, pl.Series, pa.array],
)
def test_labels_come_back_as_they_went_in(labels, container):
    classes, numbers = learn_classes(container(labels), 3)
    back = labels_of(list(numbers.T), classes)
    if back.dtype.kind in "mM":
        back = back.astype(f"{back.dtype.kind}8[us]")
    assert back.tolist() == labels
    assert isinstance(back.tolist()[0], type(labels[0]))
    assert_array_equal(numbers[:, 0], [sorted(set(labels)).index(label) for label in labels])
    assert_array_equal(number_labels(labels, 3, classes), numbers)


@pytest.mark.parametrize("labels", [[1, "a", 1], [-1, 2**63, -1], [2**70, 1, 1]])
def test_labels_that_no_dtype_holds(labels):
    classes, numbers = learn_classes(labels, 3)
    assert repr(labels_of(list(numbers.T), classes).tolist()) == repr(labels)


def test_outputs_of_different_types_keep_them():
    y = pd.DataFrame({"a": ["x", "yy"], "b": [2**53 + 1, 3], "c": [1.0, 2.0]})
    classes, numbers = learn_classes(y, 2)
    assert labels_of(list(numbers.T), classes).tolist() == [["x", 2**53 + 1, 1.0], ["yy", 3, 2.0]]


def test_unused_categories_are_not_classes():
    (classes,), _ = learn_classes(pd.Series(pd.Categorical([*"bbaa"], [*"cba"])), 4)
    assert classes.tolist() == ["a", "b"]


def test_unseen_labels_are_minus_one_but_another_type_is_an_error():
    classes = (np.array([1, 5]),)
    assert_array_equal(number_labels([5.0, 2.0, 1.0], 3, classes)[:, 0], [1, -1, 0])
    with pytest.raises(ValueError, match="labels like '1'"):
        number_labels(["1", "5"], 2, classes)


@pytest.mark.parametrize("values", [[1.0, None], [1, None], [True, None], ["a", None], [1, np.nan]])
@pytest.mark.parametrize("container", [list, pd.Series, pd.array, pd.Categorical, pa.array])
def test_a_missing_label_names_its_row(values, container):
    with pytest.raises(ValueError, match=r"missing label.*row 1"):
        learn_classes(container(values), 2)


@pytest.mark.parametrize("container", [list, pd.Series, pd.array, pl.Series, pa.array])
def test_regression_targets(container):
    assert_array_equal(read_numbers(container([1, 2]), 2), [[1.0], [2.0]])
    with pytest.raises(ValueError, match=r"missing.*row 1"):
        read_numbers(container([1, None]), 2)


@pytest.mark.parametrize("class_weight", ["balanced", [{0: 2}, {0: 1, 1: 0.5, 2: 3}]])
def test_class_weights_are_scikit_learns(class_weight):
    y = np.random.default_rng(0).integers(0, [2, 3], (50, 2))
    weights = weigh_classes(class_weight, *learn_classes(y, 50), None, by_weight=False)
    assert_allclose(weights, compute_sample_weight(class_weight, y))


def test_balancing_by_weight_gives_each_class_the_same_total():
    y, weights = np.array([0, 0, 1, 2]), np.array([1.0, 5, 2, 0])
    balanced = weigh_classes("balanced", *learn_classes(y, 4), weights, by_weight=True)
    assert_allclose(np.bincount(y, balanced), [4, 4, 0])
