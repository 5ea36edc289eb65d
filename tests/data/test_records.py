"""A record, a list of them or a one-row frame gives what those rows give in a longer frame."""

import datetime as dt
import types
import warnings
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gputree as gt
from gputree.data import serving
from gputree.data.containers import open_container
from gputree.data.encoding import encode_table
from gputree.data.serving import table_of_record, table_to_predict

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

N = np.arange(600)
BIG = 2**60
X = pd.DataFrame(
    {
        "wood": np.array(["ash", "elm", "oak", None])[N % 4],
        "shop": [f"s{k}" for k in N * 7 % 300],
        "code": pd.Categorical(BIG + N % 3),
        "size": np.where(N % 11, N * 37 % 101 / 8, np.nan),
        "count": N % 17,
        "sold": N % 5 > 1,
        "day": pd.to_datetime(N * 10**14 + N % 7 * 250, utc=True).tz_convert("Asia/Tokyo"),
        "wait": pd.to_timedelta(N % 9 * 125),
    }
)
Y = (N % 4 + N % 3 + N % 9 + N % 17 // 6 + N // 200) % 3
RECORD = X.iloc[1].to_dict()

GAPS = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT]
NUMBERS = [0, 1, True, np.True_, 2.5, np.float32(0.1), np.int8(3), BIG + 1, np.int64(BIG + 2)]
NUMBERS += [np.inf, 1e300, 10**400, Decimal("1.5"), 1j]
TEXTS = ["ash", np.str_("oak"), "yew", "s14", b"ash", "", " 7 ", "NA", "2024-01-31", "31/01/2024"]
TIMES = [dt.date(1971, 2, 3), dt.datetime(1971, 2, 3, tzinfo=dt.UTC), dt.timedelta(1), dt.time(9)]
TIMES += [X.day[3], X.wait[3], np.datetime64(1250, "ns"), np.timedelta64(-750, "ns")]
CELLS = [*GAPS, *NUMBERS, *TEXTS, *TIMES, [1], {"a": 1}]


@pytest.fixture(scope="module")
def model():
    return gt.RandomForestClassifier(130, max_depth=6, random_state=0, backend="numpy").fit(X, Y)


def outcome(read, rows, schema):
    """The first row's bits or the kind of error, and the warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        try:
            found = np.hstack(read(rows, schema, "M").blocks, dtype=float)[0]
            found = [None if value != value else value for value in found.tolist()]
        except (TypeError, ValueError) as error:
            found = type(error), str(error)
    return found, [str(warning.message) for warning in heard]


def as_a_table(rows, schema, name):
    return encode_table(open_container(rows), schema, name)


@pytest.mark.parametrize("name", X.columns)
def test_any_cell_in_any_column_is_read_as_in_a_frame(model, name):
    schema, frame = model._schema, X.iloc[[1, 1]].copy()
    for cell in CELLS:
        record = {**RECORD, name: cell}
        frame[name] = pd.Series([cell, cell], frame.index, object)
        expected = outcome(as_a_table, frame, schema)
        assert outcome(table_to_predict, [record, record], schema) == expected, cell
        assert outcome(table_of_record, frame.iloc[:1], schema) == expected, cell
        if not (name == "wood" and isinstance(cell, (list, dict))):  # that is a dict of columns
            assert outcome(table_of_record, record, schema) == expected, cell
            assert outcome(table_to_predict, record, schema) == expected, cell


RETYPED = {
    "wood": ["category", object, "string"],
    "shop": ["category", "large_string[pyarrow]"],
    "code": ["int64", "Int64", "uint64[pyarrow]"],
    "size": ["float32", "Float64", "double[pyarrow]", "str"],
    "count": ["uint8", "Int16", "category"],
    "sold": ["boolean", "int8"],
    "day": ["datetime64[ns, UTC]", "timestamp[ns, UTC][pyarrow]"],
    "wait": ["duration[ns][pyarrow]"],
}


@settings(max_examples=40)
@given(
    row=st.integers(0, len(X) - 2),
    order=st.permutations([*X.columns, "extra"]),
    dtypes=st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in RETYPED.items()}),
    gaps=st.sets(st.sampled_from(["wood", "shop", "size", "day", "wait"])),
)
def test_every_form_of_a_row_is_that_row_of_the_frame(model, row, order, dtypes, gaps):
    frame = X.iloc[row : row + 2].assign(extra="ignored")[order]
    frame.loc[row, list(gaps)] = None
    frame, schema = frame.astype(dtypes), model._schema
    expected = outcome(as_a_table, frame, schema)
    assert isinstance(expected[0], list)
    records, series = frame.to_dict("records"), frame.iloc[0]
    ones = [records[0], types.MappingProxyType(records[0]), series, [series], frame.iloc[:1]]
    for one in (*ones, pl.from_pandas(frame).head(1)):
        assert outcome(table_of_record, one, schema) == expected, type(one)
    for several in (records, (series, dict(reversed(records[1].items())))):
        assert outcome(table_to_predict, several, schema) == expected


def test_plain_cells_take_the_short_cut(model, monkeypatch):
    """The benchmark's speed rests on this, and on a private method of pandas."""
    plain = X.drop(columns=["day", "wait"])
    tree = gt.DecisionTreeClassifier(max_depth=2).fit(plain, Y)
    expected, row = tree.predict(plain)[3], plain.iloc[3:4]
    monkeypatch.delattr(serving, "encode_column")
    monkeypatch.delattr(serving, "encode_table")
    for one in (row, row.iloc[0], row.to_dict("records")[0], pl.from_pandas(row)):
        assert tree.predict(one) == [expected]


def test_every_method_takes_records(model):
    tree = gt.DecisionTreeRegressor(max_depth=6, backend="numpy").fit(X, np.c_[Y, N])
    ranges = gt.RandomForestQuantileRegressor(3, max_depth=3, backend="numpy").fit(X, N)
    methods = [model.predict, model.predict_proba, model.predict_log_proba, model.apply]
    methods += [tree.predict, tree.apply, tree.tree_.predict, tree.shap_values, ranges.predict]
    methods += [lambda x: model.decision_path(x)[0].toarray(), lambda x: ranges.predict(x, [0, 1])]
    records = X.to_dict("records")
    for method in methods:
        expected = method(X)
        assert_array_equal(method(records), expected, strict=True)
        for row in (0, 3, 599):
            for one in (records[row], X.iloc[row], X.iloc[[row]]):
                assert_array_equal(method(one), expected[[row]], strict=True)
    assert model.score(records, Y) == model.score(X, Y)


def test_a_record_is_explained_with_its_own_cells(model):
    pytest.importorskip("shap")
    tree = gt.DecisionTreeRegressor(max_depth=3, backend="numpy").fit(X, Y)
    ours, whole = tree.explain(RECORD), tree.explain(X.iloc[1:3])
    assert_array_equal(ours.values, whole.values[:1])
    assert ours.display_data.tolist() == whole.display_data[:1].tolist()


def test_keys(model):
    expected = model.predict_proba(X)[[1]]
    assert_array_equal(model.predict_proba({"tags": ["a"], "user": {}, **RECORD}), expected)
    misspelt = {key.replace("wood", "Wood"): cell for key, cell in RECORD.items()}
    for one in (misspelt, pd.Series(misspelt), [misspelt], pd.DataFrame([misspelt])):
        with pytest.raises(ValueError, match=r"^X lacks the column\(s\) 'wood', .* It has 'Wood'"):
            model.predict(one)
    with pytest.raises(ValueError, match=r"Record 2 of X lacks the column\(s\) 'wood'"):
        model.predict([RECORD, RECORD, misspelt])
    with pytest.raises(TypeError, match="item 1 is a list"):
        model.predict([RECORD, list(RECORD.values())])
    with pytest.raises(ValueError, match=r"Column 'size' of X: 'big' in row 1 is not a number"):
        model.predict([RECORD, {**RECORD, "size": "big"}])
    with pytest.raises(ValueError, match="several columns named 'wood'"):
        model.predict(pd.concat([X, X.wood], axis=1).iloc[0])


def test_without_names_cells_match_by_position():
    tree = gt.DecisionTreeClassifier().fit([[0, 0], [0, 1]], ["no", "yes"])
    for one in ({"a": 0, "b": 1}, pd.Series([0, 1]), pd.DataFrame([[0, 1]])):
        assert tree.predict(one).tolist() == ["yes"]
    assert tree.predict([{"a": 0, "b": 1}, {"b": 0, "a": 1}]).tolist() == ["yes", "no"]
    with pytest.raises(ValueError, match=r"X has 3 features, but .* is expecting 2"):
        tree.predict({"a": 0, "b": 1, "c": 2})
    with pytest.raises(ValueError, match="Record 1 of X has other keys"):
        tree.predict([{"a": 0, "b": 1}, {"a": 0, "c": 1}])


def test_columns_are_not_taken_for_a_record():
    frame = pd.DataFrame({"a": [0, 0], "b": [0, 1]})
    tree = gt.DecisionTreeClassifier().fit(frame, ["no", "yes"])
    assert tree.predict({0: [0, 0], 1: [0, 1]}).tolist() == ["no", "yes"]
    for column in (frame.b, frame.b.set_axis(pd.to_datetime(["2020", "2021"]))):
        with pytest.raises(ValueError, match="Reshape your data"):
            tree.predict(column)
