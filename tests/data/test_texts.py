"""Long columns of Arrow's text, against a Python dictionary."""

from collections import Counter

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputree.data import cells, texts
from gputree.kernels.cpu.texts import LONGEST, MOST_TEXTS
from growth_cases import assert_same_arrays, estimator, table, with_categories

# Few letters and long stems, so that texts differ only in a late byte, or in trailing zeros.
TEXTS = st.builds(
    lambda stem, end: "a" * stem + end, st.integers(0, LONGEST - 6), st.text("a\0é", max_size=3)
)


@pytest.fixture(autouse=True)
def any_length(monkeypatch):
    for module in (cells, texts):
        monkeypatch.setattr(module, "LONG", 1)
    monkeypatch.setattr(texts, "_CHUNK_ROWS", 0)


def coded(*chunks):
    return texts.code_texts(nw.from_native(pa.chunked_array(chunks), series_only=True))


@given(
    st.lists(st.lists(st.none() | TEXTS, min_size=12), min_size=1, max_size=3),
    st.sampled_from([pa.string(), pa.large_string()]),
    st.integers(0, 11),
)
def test_codes_values_and_counts(lists, kind, skipped):
    items = [item for some in lists for item in some[skipped:]]
    found = coded(pa.array([], kind), *(pa.array(some, kind)[skipped:] for some in lists))
    expected = Counter(item for item in items if item is not None)
    assert dict(zip(found.values, found.counts, strict=True)) == expected
    assert [[*found.values, None][code] for code in found.codes] == items


@pytest.mark.parametrize("items", [[None, None], ["", None, ""], ["x"], ["y" * LONGEST]])
def test_columns_of_few_bytes_and_of_the_most(items):
    found = coded(pa.array(items, pa.string()))
    assert [[*found.values, None][code] for code in found.codes] == items


def test_too_many_or_too_long_texts_are_left_to_arrow():
    many = np.arange(MOST_TEXTS + 1).astype(str)
    assert coded(pa.array(many[1:])).values == many[1:].tolist()
    assert coded(pa.array(many)) is None
    assert coded(pa.array(["a", "b" * (LONGEST + 1)])) is None


def test_the_model_is_that_of_python_s_own_strings():
    X, y = table("gini", 3000, gaps=0.1)
    frame = with_categories(X, (5, 700))
    arrow, plain = (
        frame.astype({"x0": kind, "x1": kind}) for kind in (pd.StringDtype("pyarrow"), object)
    )
    assert texts.code_texts(nw.from_native(arrow["x1"], series_only=True))
    fits = [estimator("gini", max_depth=6, n_jobs=2).fit(each, y) for each in (arrow, plain)]
    assert_same_arrays(*fits)
    np.testing.assert_array_equal(fits[0].apply(arrow), fits[1].apply(plain))
