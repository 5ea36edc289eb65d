"""A short frame's numbers are read all at once, to the table that a column at a time gives."""

import itertools
import tracemalloc

import narwhals as nw
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree as gt
from gputree.data import frames
from gputree.data.containers import as_array, open_container
from gputree.data.encoding import encode_table, learn_table

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

pytestmark = pytest.mark.filterwarnings("ignore:.*past 2\\*\\*53")
FRAMES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: pa.concat_tables([table[:1], table[1:]]),
}


def extremes(dtype):
    if dtype == "?":
        return np.array([True, False, True])
    if dtype[0] == "f":
        return np.array([0.1, -np.inf, np.finfo(dtype).max], dtype)
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max - 1, np.iinfo(dtype).max], dtype)


COLUMNS = {name: pa.array(extremes(name)) for name in "? i1 u1 i2 u2 i4 u4 i8 u8 f4 f8".split()}  # noqa: SIM905
COLUMNS |= {f"{name} gap": pa.array([*c[:2], None], c.type) for name, c in COLUMNS.items()}
COLUMNS |= {"seconds": pa.array([1_800_000_000 + k for k in range(3)]), "text": pa.array("bab")}
COLUMNS |= {
    "fine": pa.array([1 + k * 1e-10 for k in range(3)]),
    "day": pa.array([1, 2, 3], "date32"),
}


def read(X, categorical="auto"):
    container = open_container(X)
    schema, table = learn_table(container, categorical, np.zeros((3, 1)), (), None)
    again = encode_table(open_container(X, schema.is_numeric), schema, "the model")
    cells = [np.hstack([block.astype(float) for block in t.blocks]) for t in (table, again)]
    assert_array_equal(*cells)
    columns = [(column.name, column.kind, column.levels) for column in schema.columns]
    return cells[0], (columns, schema.blurred)


def assert_read_as_by_column(X, monkeypatch, categorical="auto"):
    cells, described = read(X, categorical)
    with monkeypatch.context() as patch:
        patch.setattr(frames, "_LIBRARIES", {})
        expected = read(X, categorical)
    assert_array_equal(cells, expected[0])
    assert described == expected[1]


@pytest.mark.parametrize("library", FRAMES)
def test_any_two_dtypes_keep_their_values(library, monkeypatch):
    for pair in itertools.combinations(COLUMNS, 2):
        X = FRAMES[library](pa.table({name: COLUMNS[name] for name in pair}))
        assert_read_as_by_column(X, monkeypatch)


@pytest.mark.parametrize("library", FRAMES)
@pytest.mark.parametrize("seed", range(5))
def test_columns_of_every_kind_in_any_order(library, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    table = pa.table(COLUMNS).select(rng.permutation(list(COLUMNS)))
    X, listed = FRAMES[library](table), ["text", *rng.choice(list(COLUMNS), 4).tolist()]
    assert_read_as_by_column(X, monkeypatch, listed)
    model = gt.DecisionTreeClassifier(categorical_features=listed).fit(X, [0, 1, 2])
    shuffled = table.append_column("more", [[0.5] * 3]).select(rng.permutation([*COLUMNS, "more"]))
    blocks = encode_table(open_container(FRAMES[library](shuffled)), model._schema, "").blocks
    assert_array_equal(np.hstack([block.astype(float) for block in blocks]), read(X, listed)[0])


@pytest.mark.parametrize("library", FRAMES)
def test_the_schema_keeps_each_columns_own_dtype(library):
    names = ["f4", "f8", "i2", "seconds", "i4 gap"]
    X = FRAMES[library](pa.table(COLUMNS).select(names))
    schema = gt.DecisionTreeClassifier().fit(X, [0, 1, 2])._schema
    assert schema.dtypes == ["f4", "f8", "i2", "i8", "f8"]


@pytest.mark.parametrize("library", FRAMES)
def test_a_wide_frame_takes_no_call_for_a_plain_column(library, monkeypatch):
    cells, asked = np.random.default_rng(0).random((2000, 50)), []
    columns = {f"x{k}": (c, c > 0.5, (9 * c).astype(int))[k % 3] for k, c in enumerate(cells)}
    X, y = FRAMES[library](pa.table({**columns, "x7": ["a", "b"] * 25})), np.arange(50) % 3
    get_column = nw.DataFrame.get_column
    monkeypatch.setattr(
        nw.DataFrame, "get_column", lambda self, name: asked.append(name) or get_column(self, name)
    )
    assert_array_equal(gt.DecisionTreeClassifier().fit(X, y).predict(X), y)
    assert asked == ["x7", "x7"]


LONG = ["ash", "elm"] * 999 + ["ash", "x" * 5000]


@pytest.mark.parametrize(
    "X",
    [
        [[0.5, k, text] for k, text in enumerate(LONG)],
        [(text, text) for text in LONG],
        [np.array([text, "a"]) for text in LONG],
        {"text": LONG},
    ],
    ids=["mixed", "text", "arrays", "dict"],
)
def test_one_long_text_does_not_widen_every_cell(X):
    y = [text == "elm" for text in LONG]
    gt.DecisionTreeClassifier().fit(X, y).predict(X)  # compiles
    tracemalloc.start()
    model = gt.DecisionTreeClassifier().fit(X, y)
    predicted, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # one column of fixed width would take 40 MB
    assert_array_equal(predicted, y)
    assert "x" * 5000 in next(iter(model._schema.categorical.values())).levels


@pytest.mark.parametrize("rows", [[["a", 1], ["b"]], [[1, 2], [3]], [["a"], "b"], [[1], 2]])
def test_ragged_lists_are_refused(rows):
    with pytest.raises(ValueError, match="X is ragged"):
        as_array(rows, "X")


def test_labels_from_a_list_keep_numpys_dtype():
    assert gt.DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]).classes_.dtype == "U3"
