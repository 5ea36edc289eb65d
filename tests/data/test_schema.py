import datetime as dt
import enum
import json
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gputree.data.schema import Column, Schema
from gputree.data.values import objects
from gputree.model_file.columns import pack_schema, unpack_schema
from gputree.model_file.literals import from_json, to_json

SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(),
    st.binary(),
    st.dates(),
    (st.times() | st.datetimes()).map(lambda moment: moment.replace(fold=0)),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.uuids(),
)


def through_json(value):
    return json.loads(json.dumps(value, allow_nan=False))


def round_trip(schema):
    header, arrays = pack_schema(schema)
    assert all(array.dtype == np.uint8 for array in arrays.values())
    return unpack_schema(through_json(header), arrays)


@given(st.recursive(SCALARS, lambda s: st.lists(s) | st.tuples(s, s) | st.dictionaries(SCALARS, s)))
def test_values_come_back_from_strict_json(value):
    assert repr(from_json(through_json(to_json(value)))) == repr(value)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-7, 3, 2**53 + 1]),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([False, True]),
        np.array([1, 2], np.float32),
        np.array(["ash", "élm"]),
        np.array(["ash", "élm"], "T"),
        np.array([b"a", b"\xff"]),
        np.array([1, 2], "M8[ns]"),
        np.array([1, 2], "m8[D]"),
        objects(["list", 2**70, (1, "a"), Decimal("1.10"), uuid.UUID(int=5), dt.date(2027, 1, 1)]),
        objects([dt.datetime(2027, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_dtype_and_values(labels):
    (back,) = round_trip(Schema(1, classes=(labels,))).classes
    assert back.dtype == labels.dtype
    assert repr(back.tolist()) == repr(labels.tolist())


def test_pandas_intervals_are_labels():
    pd = pytest.importorskip("pandas")
    labels = objects(pd.interval_range(0, 2))
    assert_array_equal(round_trip(Schema(1, classes=(labels,))).classes[0], labels)


def test_a_label_that_needs_pickle_is_refused():
    colour = enum.Enum("Colour", "RED")
    with pytest.raises(TypeError, match="Colour"):
        pack_schema(Schema(1, classes=(objects([colour.RED]),)))


def test_columns_round_trip():
    levels = (True, 2, np.inf, "a", b"b", dt.datetime(2027, 1, 1), dt.timedelta(1))
    typed = {
        0: Column("c", "category", levels, np.array([0, 1, 1, 2, 0, 3, 40], np.uint8), 0.25),
        2: Column("t", "date", zone="Asia/Tokyo"),
    }
    schema = Schema(3, ("c", "x", "t"), typed, (), ((1, "float32"), (2, "float64")), True)
    back = round_trip(schema)
    assert back.matches(schema)
    assert repr(back) == repr(schema)
    assert back.column(0).levels_in(np.array([0b0010, 1 << 8], np.uint32)) == [2, np.inf, levels[6]]


@pytest.mark.parametrize(
    "damage",
    [
        {"names": ["only one"]},
        {"typed": [[5, "date", 0, None]]},
        {"typed": [[0, "colour", 0, None]]},
        {"dtype_runs": [[3, "float32"]]},
    ],
)
def test_a_header_that_disagrees_with_itself_is_refused(damage):
    header, arrays = pack_schema(Schema(2))
    with pytest.raises(ValueError, match="schema"):
        unpack_schema(header | damage, arrays)


@pytest.mark.parametrize(
    ("column", "threshold", "shown"),
    [
        (Column(), 0.1, "0.1"),
        (Column(kind="date"), 86_400e6, "1970-01-02"),
        (Column(kind="date"), 1.8e15 + 1.5, "2027-01-15 08:00:00.000001"),
        (Column(kind="date", zone="Asia/Tokyo"), 0, "1970-01-01 09:00:00+09:00"),
        (Column(kind="date"), np.inf, "inf"),
        (Column(kind="duration"), -90e6, "-0:01:30"),
    ],
)
def test_thresholds_show_in_their_columns_terms(column, threshold, shown):
    assert column.show(threshold) == shown
