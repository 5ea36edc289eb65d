"""Every container gives the kernels the same table, without a copy where the dtype allows."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gputree.data import frames, series
from gputree.data.containers import open_container
from gputree.data.encoding import encode_table, learn_table

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

NAN = np.nan
DAY = 86_400e6
COLUMNS = {
    "real": ([1.5, None, -2.0], "number", [1.5, NAN, -2]),
    "whole": ([3, None, 2**53], "number", [3, NAN, 2**53]),
    "flag": ([True, None, False], "boolean", [1, NAN, 0]),
    "full flag": ([True, True, False], "boolean", [1, 1, 0]),
    "text": (["oak", None, "ash"], "category", [1, NAN, 0]),
    "bytes": ([b"oak", None, b"ash"], "category", [1, NAN, 0]),
    "money": ([Decimal("1.25"), None, Decimal("2.00")], "number", [1.25, NAN, 2]),
    "day": ([dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)], "date", [DAY, NAN, -DAY]),
    "moment": (
        [dt.datetime(2027, 1, 15, 8, 0, 0, 1), None, dt.datetime(1970, 1, 1)],
        "date",
        [1_800_000_000_000_001, NAN, 0],
    ),
    "span": ([dt.timedelta(days=1), None, dt.timedelta(0, 0, -1)], "duration", [DAY, NAN, -1]),
    "clock": ([dt.time(0, 0, 1), None, dt.time(12)], "duration", [1e6, NAN, DAY / 2]),
    "nothing": ([None, None, None], None, [NAN, NAN, NAN]),
}
CONTAINERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow chunks": lambda c: pa.concat_tables([pa.table(c)[:1], pa.table(c)[1:]]),
    "arrow batch": pa.record_batch,
    "dict": dict,
    "rows": lambda columns: list(zip(*columns.values(), strict=True)),
}


@pytest.fixture(autouse=True, params=["short", "long"])
def either_route(request, monkeypatch):
    """Small frames take shortcuts, so each test also runs without them."""
    if request.param == "long":
        monkeypatch.setattr(series, "_SHORT", 0)
        monkeypatch.setattr(frames, "_SMALL_FRAME", 0)
        monkeypatch.setattr(frames, "_SHORT_FRAME", {False: 0, True: 0})


def dense(table):
    blocks = (block.toarray() if sparse.issparse(block) else block for block in table.blocks)
    return np.hstack([block.astype(np.float64) for block in blocks])


def learn(X, categorical="auto", weights=None):
    container = open_container(X)
    return learn_table(container, categorical, np.zeros((container.n_rows, 1)), (), weights)


def encode(X, schema):
    return dense(encode_table(open_container(X, schema.is_numeric), schema, "the model"))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column_in_each_container(container, name):
    values, kind, expected = COLUMNS[name]
    schema, table = learn(CONTAINERS[container]({name: values}))
    assert kind in (None, schema.column(0).kind)
    assert_array_equal(dense(table)[:, 0], expected)
    for other in CONTAINERS.values():
        assert_array_equal(encode(other({name: values}), schema)[:, 0], expected)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", COLUMNS)
def test_any_column_can_be_declared_categorical(container, name):
    values, _, numbers = COLUMNS[name]
    schema, table = learn(CONTAINERS[container]({name: values}), [0])
    ranks = np.where(np.isnan(numbers), NAN, np.unique(numbers, return_inverse=True)[1])
    assert_array_equal(dense(table)[:, 0], ranks)
    assert_array_equal(encode({name: values}, schema)[:, 0], ranks)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_of_gaps_suits_every_kind(name):
    schema, _ = learn({name: COLUMNS[name][0]})
    for gaps in ([None], [NAN], [pd.NA], [pd.NaT]):
        assert np.isnan(encode(pd.DataFrame({name: gaps}), schema)).all()


@pytest.mark.parametrize("dtype", "? i1 u1 i2 u2 i4 u4 i8 u8 f4 f8".split())  # noqa: SIM905
@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, lambda a: a[::-2, ::2]])
def test_arrays_are_read_in_place(dtype, view):
    X = view(np.arange(24).reshape(6, 4).astype(dtype))
    (block,) = learn(X)[1].blocks
    assert block is X


@pytest.mark.parametrize("dtype", ["f2", ">f8", ">i4", np.longdouble, object])
def test_other_dtypes_keep_their_values(dtype):
    X = np.arange(6).reshape(3, 2)
    table = learn(X.astype(dtype))[1]
    assert_array_equal(dense(table), X)
    assert all(b.dtype.isnative and b.dtype.char in "fdi" for b in table.blocks)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_large_frames_are_read_in_place(frame):
    X = frame({"a": np.arange(40_000, dtype="f4"), "b": np.arange(40_000, dtype="i2")})
    for name, block in zip("ab", learn(X)[1].blocks, strict=True):
        assert np.shares_memory(block, X[name].to_numpy())


def test_a_frame_over_one_array_is_one_block():
    X = np.zeros((100, 1000), "f4")
    (block,) = learn(pd.DataFrame(X, copy=False))[1].blocks
    assert np.shares_memory(block, X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_integers_beside_float32_are_not_rounded(frame):
    X = frame({"a": np.array([2**24 + 1], "i4"), "b": np.array([0.1], "f4")})
    assert_array_equal(encode(X, learn(X)[0]), [[2**24 + 1, np.float32(0.1)]])


def test_masked_structured_matrix_and_sparse_arrays():
    X = np.array([[0, 1], [2, 0]])
    assert_array_equal(dense(learn(np.ma.masked_equal(X, 2))[1]), [[0, 1], [NAN, 0]])
    for same in (sparse.csr_array(X), sparse.coo_matrix(X), sparse.csr_matrix(X).todense()):
        assert_array_equal(dense(learn(same)[1]), X)
    schema, table = learn(np.array([("b", 1, 0.5), ("a", 2, 1.5)], "U1,i1,f8"))
    assert schema.names == ("f0", "f1", "f2")
    assert_array_equal(dense(table), [[1, 1, 0.5], [0, 2, 1.5]])
    assert all(block.flags.aligned for block in table.blocks)
    gappy = pd.DataFrame({"a": pd.arrays.SparseArray([0.0, 2.0], fill_value=0)})
    assert_array_equal(dense(learn(gappy)[1]), [[0], [2]])


def test_numbers_beside_text_in_a_list_stay_numbers():
    schema, table = learn([[10, "a"], [9, "b"]])
    assert [column.kind for column in schema.columns] == ["number", "category"]
    assert_array_equal(dense(table), [[10, 0], [9, 1]])


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_dates_are_one_instant_in_any_unit_and_zone(unit, zone):
    moments = pd.Series(pd.to_datetime([1_800_000_000, None], unit="s")).dt.as_unit(unit)
    if zone:
        moments = moments.dt.tz_localize("UTC").dt.tz_convert(zone)
    X = pd.DataFrame({"t": moments})
    for same in (X, pl.from_pandas(X), pa.Table.from_pandas(X)):
        schema, table = learn(same)
        assert_array_equal(dense(table)[:, 0], [1.8e15, NAN])
        assert (schema.column(0).kind, schema.column(0).zone) == ("date", zone)


def test_numpy_times_in_coarse_and_fine_units():
    assert dense(learn(np.array([["1970-02"]], "M8[M]"))[1]) == 31 * DAY
    assert dense(learn(np.array([[1_800_000_000_000_001_000]], "M8[ns]"))[1]) == 1.8e15 + 1
    assert dense(learn(np.array([[5]], "m8[ns]"))[1]) == 0.005


def test_periods_are_dates():
    schema, table = learn(pd.DataFrame({"month": pd.PeriodIndex(["1970-02", None], freq="M")}))
    assert schema.column(0).kind == "date"
    assert_array_equal(dense(table)[:, 0], [31 * DAY, NAN])


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["oak", "yew", None, "ash"], ["yew", "oak", "fir", "ash"]),
        pd.Categorical(["oak", "yew", None, "ash"], ["yew", "oak", "fir", "ash", "elm"]),
        pl.Series(["oak", "yew", None, "ash"], dtype=pl.Categorical),
        pl.Series(["oak", "yew", None, "ash"], dtype=pl.Enum(["yew", "oak", "fir", "ash"])),
        pa.chunked_array(
            [pa.array(p).dictionary_encode() for p in (["oak", "yew"], [None, "ash"])]
        ),
        np.array(["oak", "yew", "", "ash"]),
    ],
)
def test_levels_match_by_value_and_unseen_ones_are_missing(column):
    schema, _ = learn({"tree": ["ash", "elm", "oak"]})
    X = pd.DataFrame({"tree": column}) if isinstance(column, pd.Categorical) else {"tree": column}
    assert_array_equal(encode(X, schema)[:, 0], [2, NAN, NAN, 0])


def test_levels_that_no_weighted_row_has_are_unseen():
    X = pd.DataFrame({"c": pd.Categorical(["a", "b", "c"], ["a", "b", "c", "d"])})
    assert learn(X, weights=np.array([1.0, 0, 1]))[0].column(0).levels == ("a", "c")


def test_intervals_and_mixed_values_are_levels():
    X = pd.DataFrame({"bin": pd.cut([1, 7, 2, 3], [0, 5, 10]), "mixed": ["a", 1, 1.0, "a"]})
    schema, table = learn(X)
    assert [column.levels for column in schema.columns] == [("(0, 5]", "(5, 10]"), (1, "a")]
    assert_array_equal(encode(X, schema), dense(table))


@pytest.mark.parametrize("picked", [["b"], [1], [False, True, False], np.array([1])])
def test_categorical_features_by_name_position_or_mask(picked):
    X = pd.DataFrame({"a": [1.0, 2], "b": [70.0, -5], "c": [3.0, 4]})
    schema, table = learn(X, picked)
    assert list(schema.categorical) == [1]
    assert_array_equal(dense(table), [[1, 1, 3], [2, 0, 4]])
    assert_array_equal(encode(np.array([[5, -5, 6], [7, 8, 9]]), schema), [[5, 0, 6], [7, NAN, 9]])


def test_from_dtype_and_none_follow_scikit_learn():
    X = pd.DataFrame({"a": pd.Categorical([30, 10]), "b": ["1.5", "2"]})
    assert_array_equal(dense(learn(X, "from_dtype")[1]), [[1, 1.5], [0, 2]])
    assert_array_equal(dense(learn(X, None)[1]), [[30, 1.5], [10, 2]])
    with pytest.raises(ValueError, match=r"Column 'b' of X.*categorical_features"):
        learn(X.assign(b=["x", "y"]), None)


def test_integers_that_float64_merges_are_reported_and_are_exact_as_levels():
    X = 2**60 + np.arange(4)[:, None]
    for same in (X, pd.DataFrame(X), X.tolist()):
        with pytest.warns(UserWarning, match=r"past 2\*\*53"):
            learn(same)
        assert learn(same, [0])[0].column(0).levels == tuple(X[:, 0].tolist())


def test_columns_that_float32_would_blur_are_noted():
    a = np.arange(1000.0)
    noise = np.where(a % 2, 0.1 + 0.2, 0.3)
    X = np.c_[a / 7, 1 + a * 1e-10, noise, a * 1e300, np.where(a % 2, np.inf, NAN), 1e7 + a / 1e3]
    assert learn(X)[0].blurred == learn(pl.DataFrame(X))[0].blurred == (1, 3, 5)


def test_columns_match_by_name_and_others_are_ignored():
    schema, _ = learn(pd.DataFrame({"u": [1.0], "v": [2.0]}))
    assert_array_equal(encode(pd.DataFrame({"v": [2.0], "w": [3.0], "u": [1.0]}), schema), [[1, 2]])
    assert_array_equal(encode(pl.DataFrame({"w": [[0]], "v": [2], "u": [1]}), schema), [[1, 2]])
    with pytest.raises(ValueError, match=r"lacks the column.*'v'"):
        encode(pd.DataFrame({"u": [1.0], "w": [2.0]}), schema)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [("text", "whole"), ("whole", "text"), ("day", "real"), ("real", "day"), ("span", "moment")],
)
def test_a_column_that_changes_its_kind_is_named(fitted, given):
    schema, _ = learn({"c": COLUMNS[fitted][0]})
    with pytest.raises(ValueError, match="Column 'c' of X"):
        encode({"c": COLUMNS[given][0]}, schema)
