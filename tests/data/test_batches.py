"""A table in any batches gives what the whole of it gives in memory."""

import math
import pickle
import tracemalloc
import warnings
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gputree import UnseenLevelWarning
from gputree.data.batches import Batch
from gputree.data.containers import open_container
from gputree.data.encoding import encode_table, learn_table, without_own_targets
from gputree.data.evidence import Evidence, spread_of
from gputree.data.reading import learn_reading
from gputree.data.stand_ins import View
from gputree.data.sums import ONE, exact_sums
from gputree.data.targets import learn_classes, read_numbers
from gputree.data.weights import read_weights, total_weight, weigh_classes

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

OPTIONS = {
    "categorical_features": "auto",
    "classify": False,
    "class_weight": None,
    "balance_by_weight": True,
    "schema": None,
    "model": "The model",
    "out_of_bag": True,
}


def shipped(value):
    return pickle.loads(pickle.dumps(value))


class Parts:
    """Batches whose functions and results travel as they would to other processes."""

    def __init__(self, parts):
        self.batches, self.n_rows, self.passes = [], 0, 0
        for X, y, *weights in parts:
            self.batches.append(Batch(self.n_rows, X, y, *(weights or [None])))
            self.n_rows += len(y)

    def each(self, function):
        self.passes += 1
        return (shipped(shipped(function)(batch)) for batch in self.batches)


def rows_of(value, start, stop):
    if isinstance(value, dict):
        return {name: column[start:stop] for name, column in value.items()}
    return None if value is None else value[start:stop]


def cut(X, y, weights, cuts, make=lambda X: X):
    edges = pairwise(sorted({0, *cuts, len(y)}))
    return Parts((make(rows_of(X, *e)), rows_of(y, *e), rows_of(weights, *e)) for e in edges)


def learn(batches, **options):
    return shipped(learn_reading(batches, **OPTIONS | options))


def dense(table):
    blocks = [block.toarray() if sparse.issparse(block) else block for block in table.blocks]
    return np.hstack([block.astype(float) for block in blocks])


def in_memory(X, y, weights=None, **options):
    options = OPTIONS | options
    container, schema = open_container(X), options["schema"]
    n_rows, weights = container.n_rows, read_weights(weights, container.n_rows)
    classify, class_weight = options["classify"], options["class_weight"]
    classes, targets = learn_classes(y, n_rows) if classify else ((), read_numbers(y, n_rows))
    if class_weight:
        by_weight = options["balance_by_weight"]
        weights = weigh_classes(class_weight, classes, targets, weights, by_weight)
    if schema is None:
        listed = options["categorical_features"]
        schema, table = learn_table(container, listed, targets, classes, weights)
    else:
        table = encode_table(container, schema, options["model"])
    evidence = Evidence(targets, tuple(map(len, classes)), weights)
    left_out = partial(without_own_targets, container, schema, table, evidence)
    return schema, table, targets, weights, left_out


def described(schema):
    columns = [
        vars(shipped(column)) | {"groups": column.groups.tolist()} for column in schema.columns
    ]
    classes = [(labels.dtype, labels.tolist()) for labels in schema.classes]
    return repr(
        (schema.names, columns, classes, schema.from_frame, schema.dtype_runs, schema.blurred)
    )


def check(batches, X, y, weights=None, **options):
    schema, table, targets, weights, left_out = in_memory(X, y, weights, **options)
    reading = learn(batches, **options)
    assert described(reading.schema) == described(schema)
    tables, own_targets, own_weights = zip(*map(reading.read, batches.batches), strict=True)
    assert {one.float_type for one in tables} == {reading.float_type}
    assert_array_equal(np.vstack(list(map(dense, tables))), dense(table))
    assert_array_equal(np.vstack(own_targets), targets)
    assert reading.is_weighted == (weights is not None)
    assert reading.total_weight == (len(targets) if weights is None else math.fsum(weights))
    if weights is not None:
        assert_array_equal(np.concatenate(own_weights), weights)
    for view in View if any(c.explained_by_grouping for c in schema.columns) else ():
        left = [dense(reading.left_out(batch, view)) for batch in batches.batches]
        assert_array_equal(np.vstack(left), dense(left_out(view)))
    return reading


def hard_table(rng, n):
    """Lists of Python values, whose runs of gaps and of other types fill whole batches."""

    def gappy(values):
        start, stop = np.sort(rng.integers(0, n, 2))
        return [None if start <= k < stop else value for k, value in enumerate(values)]

    store = rng.integers(0, 400, n)
    days = np.datetime64("2020-01-01", "s") + rng.integers(0, 10**8, n)
    X = {
        "store": [f"s{k}" for k in store],
        "kind": gappy(rng.choice(["ash", "elm", "oak", "7", "NA"], n).tolist()),
        "sorted": [f"{k // 90}" if k < n // 2 else f"w{k // 30}" for k in range(n)],
        "count": gappy(rng.integers(0, 300, n).tolist()),
        "fine": (1e9 + rng.random(n)).tolist(),
        "flag": gappy((rng.random(n) < 0.5).tolist()),
        "day": gappy(days.tolist()),
        "spelled day": gappy(list(map(str, days))),
        "spelled": [text or "NA" for text in gappy([f"{v:.3f}" for v in rng.random(n)])],
        "padded": [f"0{k}" if k < n // 2 else f"{k}.5" for k in range(n)],
        "zip": [f"{10_000 + k % 300}" if k < n - 5 else "01234" for k in range(n)],
    }
    return X, rng.normal(size=400)[store] + rng.normal(0, 0.5, n)


def with_categories(X):
    frame = pd.DataFrame(X)
    return frame.astype({"store": "category", "kind": "category"})


CONTAINERS = [dict, pd.DataFrame, with_categories, pl.DataFrame, pa.table]
TASKS = {
    "numbers": (lambda y: y, {}),
    "outputs": (lambda y: np.c_[1e9 + y, np.where(y > 3, 1e12, y)], {}),
    "two": (lambda y: y > 0, {"classify": True, "class_weight": {True: 0.3}}),
    "words": (lambda y: [f"c{v:.0f}" for v in y], {"classify": True, "class_weight": "balanced"}),
    "many": (
        lambda y: np.c_[y * 10, y].astype(int),
        {"classify": True, "class_weight": "balanced", "balance_by_weight": False},
    ),
    "one unweighted": (lambda y: (y > 0) + 1 * (y > 1), {"classify": True, "class_weight": {2: 0}}),
}


@settings(max_examples=20)
@given(
    st.integers(0, 2**32),
    st.sampled_from(CONTAINERS),
    st.sampled_from(list(TASKS)),
    st.lists(st.integers(0, 1500), max_size=6),
    st.booleans(),
    st.booleans(),
)
def test_any_batches_equal_the_whole(seed, make, task, cuts, weighted, by_label):
    rng = np.random.default_rng(seed)
    X, y = hard_table(rng, 1500)
    if by_label:
        X["store"], y = [X["store"][k] for k in np.argsort(y)], np.sort(y)
    as_targets, options = TASKS[task]
    y = as_targets(y)
    weights = rng.lognormal(0, 2, len(y)) * (rng.random(len(y)) < 0.9) if weighted else None
    batches = cut(X, y, weights, [*cuts, *rng.integers(0, len(y), 2)], make)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        schema = check(batches, make(X), y, weights, **options).schema
    assert schema.typed[0].has_many_levels
    assert [schema.column(f).kind for f in range(5, 11)] == [
        *("boolean", "date", "date", "number", "number", "category")
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnseenLevelWarning)  # for levels of weight 0
        check(batches, make(X), y, weights, **options, schema=schema)


@pytest.mark.parametrize(
    "make", [np.asarray, np.asfortranarray, sparse.csr_array, np.ndarray.tolist]
)
@pytest.mark.parametrize("listed", [None, [1, 3]])
def test_arrays(make, listed):
    rng = np.random.default_rng(0)
    X = np.c_[1e9 + rng.random(2000), rng.integers(0, 300, 2000), rng.integers(0, 3, (2000, 2))]
    y = X[:, 1] % 7 + rng.random(2000)
    batches = cut(X, y, None, [1, 700, 1500], make)
    reading = check(batches, make(X), y, categorical_features=listed)
    assert batches.passes == 1 + bool(listed)
    assert reading.schema.blurred == (0,)
    assert (reading.least_target, reading.has_positive_target) == (y.min(), True)


def test_text_gaps_dates_and_weights_take_one_pass():
    X, y = hard_table(np.random.default_rng(0), 3000)
    X = {name: X[name] for name in X if name not in ("store", "padded", "zip")}
    for make in (pd.DataFrame, pa.table):
        batches = cut(X, y > 0, y * y, range(0, 3000, 300), make)
        check(batches, make(X), y > 0, y * y, classify=True, class_weight={True: 2})
        assert batches.passes == 1


@pytest.mark.parametrize(
    "parts",
    [
        ([1, 2], ["a", "b"], ["c"]),
        ([1.5, 2.5], ["3", " "]),
        ([True, False], [2, 3]),
        ([np.nan], ["a"], [None]),
        ([np.nan], [None]),
        ([np.nan], [np.datetime64("2020-01-01")]),
        ([1, 2], [np.datetime64("2020-01-01")] * 3),
    ],
    ids=str,
)
def test_a_column_whose_type_differs_between_batches(parts):
    whole = [value for part in parts for value in part]
    batches = Parts(({"x": part}, np.zeros(len(part))) for part in parts)
    X, y = {"x": whole}, np.zeros(len(whole))
    try:
        in_memory(X, y)
    except ValueError as error:
        with pytest.raises(ValueError) as found:
            learn(batches)
        assert str(found.value) == str(error)
    else:
        check(batches, X, y)


@pytest.mark.parametrize(
    "parts", [([1, 2], [2.0, 3.0]), ([1], ["a"]), (["a"], ["bcd"]), ([2**63], [-1])]
)
def test_labels_whose_type_differs_between_batches(parts):
    y = [label for part in parts for label in part]
    batches = Parts((np.zeros((len(part), 1)), part) for part in parts)
    check(batches, np.zeros((len(y), 1)), y, classify=True)


def spoiled(values, **at):
    values = list(values)
    for row, value in at.items():
        values[int(row[1:])] = value
    return values


N = 1200
NUMBERS, TEXTS = np.arange(N) / 2, [f"{k}.5" for k in range(N)]
BAD = {
    "stray": ({"X": {"x": spoiled(TEXTS, r900="ask", r1000="?")}}, "'ask' in row 900"),
    "stray batch": ({"X": {"x": TEXTS[:800] + ["ask"] * 400}}, "'ask' in row 800"),
    "target": ({"y": spoiled(NUMBERS, r500=np.inf, r900=None)}, "2 row.*first in row 500"),
    "label": ({"y": spoiled("ab" * 600, r500=None, r900=None), "classify": True}, "2 row.*row 500"),
    "continuous": ({"y": NUMBERS[::-1], "classify": True}, "holds 0.5"),
    "negative": ({"weights": spoiled(NUMBERS, r900=-1)}, "row 900 has -1"),
    "zero": ({"weights": np.zeros(N)}, "zero in every row"),
    "overflow": ({"weights": spoiled(NUMBERS, r900=2e305)}, "could overflow"),
    "key": ({"classify": True, "class_weight": {0: 1, 1: 2, 7: 1}}, "names 7"),
    "all classes zero": ({"classify": True, "class_weight": dict.fromkeys(range(3), 0)}, "times"),
    "no such column": ({"categorical_features": ["z"]}, "names 'z'"),
}


@pytest.mark.parametrize("case", BAD)
def test_errors_are_those_of_the_whole(case):
    changes, message = BAD[case]
    given = {"X": {"x": NUMBERS}, "y": np.arange(N) // 400, "weights": None} | changes
    X, y, weights = (given.pop(name) for name in ("X", "y", "weights"))
    with pytest.raises(ValueError, match=message) as whole:
        in_memory(X, y, weights, **given)
    with pytest.raises(ValueError) as found:
        learn(cut(X, y, weights, [400, 800]), **given)
    assert str(found.value) == str(whole.value)


def test_rounded_integers_warn_once():
    X = {"x": 2**60 + np.arange(1000)}
    with pytest.warns(UserWarning, match="'x' of X has integers past") as caught:
        learn(cut(X, np.zeros(1000), None, [300, 600]))
    assert len(caught) == 1


@pytest.mark.parametrize("make", [pa.Table.slice, pl.from_arrow])
def test_short_batches_of_a_tall_frame_give_its_dtypes(make):
    k = np.arange(40_000)
    gaps = {"mask": k == 50}
    X = make(pa.table({"a": pa.array(k % 9, "int8", **gaps), "b": pa.array(k > 99, **gaps)}))
    check(cut(X, k, None, [10, 100]), X, k)


def test_batches_that_do_not_make_one_table():
    with pytest.raises(ValueError, match="X is empty"):
        learn(Parts([]))
    with pytest.raises(ValueError, match="starts at row 1 has other columns"):
        learn(Parts([({"a": [1]}, [1]), ({"b": [1]}, [1])]))
    with pytest.raises(ValueError, match="whether it has sample_weight"):
        learn(Parts([([[1]], [1]), ([[1]], [1], [2])]))
    batches = Parts([([[1]], [1])])
    batches.n_rows = 2
    with pytest.raises(ValueError, match="2 rows when they were counted"):
        learn(batches)


def test_a_kept_schema_checks_the_whole_table_once():
    X, y = {"x": ["a", "b"] * 200, "z": np.arange(400)}, [0, 1] * 200
    options = {"classify": True, "schema": in_memory(X, y, classify=True)[0]}
    with pytest.warns(UnseenLevelWarning, match="'c'") as caught:
        learn(cut({"z": X["z"], "x": ["c", "b"] * 200}, y, None, [100]), **options)
    assert len(caught) == 1
    for other, labels, message in [
        (X, [0, 2] * 200, "classes of the first fit"),
        ({"x": X["x"]}, y, "lacks the column"),
        (X | {"x": X["z"]}, y, "holds number values"),
        (X | {"z": spoiled(map(str, X["z"]), r300="ask")}, y, "'ask' in row 300"),
    ]:
        with pytest.raises(ValueError, match=message):
            learn(cut(other, labels, None, [100]), **options)


def test_memory_does_not_follow_the_rows():
    class Generated:
        def __init__(self, n_batches):
            self.n_rows = 1000 * n_batches

        def each(self, function):
            for first in range(0, self.n_rows, 1000):
                k = first + np.arange(1000)
                X = {
                    "spelled": (k + 0.5).astype(str),
                    "store": (k % 300).astype(str).astype("O") + "s",
                }
                yield function(Batch(first, X, np.sqrt(k) + k % 300, 1 + k % 3))

    def peak(n_batches):
        tracemalloc.start()
        learn_reading(Generated(n_batches), **OPTIONS)
        result = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    peak(1)
    assert peak(30) < 1.3 * peak(6)


@given(st.lists(st.floats(0, 1e300), min_size=1, max_size=20))
def test_sums_are_exact(values):
    ratios = [value.as_integer_ratio() for value in values]
    whole = [top * ONE // bottom for top, bottom in ratios]
    sums = exact_sums(np.array(values), np.arange(len(values)) % 2, 2)
    assert sums.tolist() == [sum(whole[::2]), sum(whole[1::2])]
    assert total_weight(np.array(values)) == math.fsum(values)


@pytest.mark.parametrize("offset", [0, -3, 1e9])
def test_the_middle_of_many_targets_is_near_their_median_in_any_batches(offset):
    y = offset + np.r_[np.random.default_rng(0).standard_cauchy(50_000), 1e12][:, None]
    whole = spread_of(Evidence(y, (), None))
    for parts in (np.array_split(y, 7), np.array_split(np.sort(y, 0), 20)):
        merged, *others = (spread_of(Evidence(part, (), None)) for part in parts)
        for other in others:
            merged = merged.merged(other)
        np.testing.assert_equal(merged.scale(len(y), ()), whole.scale(len(y), ()))
    assert (y < 2 * whole.scale(len(y), ()).middles).mean() == pytest.approx(0.5, abs=0.02)
