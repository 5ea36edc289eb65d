"""Text that spells numbers or dates is read as those, by `fit` and the command line alike."""

import datetime as dt
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_array_equal

import gputree as gt
from gputree.cli.kept_rows import Room
from gputree.cli.notation import Notation
from gputree.cli.source import Source
from gputree.cli.training_table import Choices, read_training_table
from gputree.data import spelling
from gputree.data.containers import open_container
from gputree.data.encoding import encode_table, learn_table

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")

NAN = np.nan
DAY = 86_400e6
CONTAINERS = {
    "pandas": lambda texts: pd.DataFrame({"x": texts}),
    "pandas objects": lambda texts: pd.DataFrame({"x": texts}, dtype=object),
    "polars": lambda texts: pl.DataFrame({"x": texts}),
    "arrow": lambda texts: pa.table({"x": texts}),
    "dict": lambda texts: {"x": texts},
    "rows": lambda texts: [[text] for text in texts],
    "array": lambda texts: np.array(texts)[:, None],
    "string array": lambda texts: np.array(texts, "T")[:, None],
    "bytes": lambda texts: np.strings.encode(texts, "latin-1")[:, None],
}
READ = {
    "decimals": (["12.345", " -1e3", "inf", "007"], "number", [12.345, -1000, np.inf, 7]),
    "whole": (["10", "9", "0"], "number", [10, 9, 0]),
    "gaps": (["1.5", " ", "", "NA", "nan", "null"], "number", [1.5, *[NAN] * 5]),
    "days": (["1970-01-02", "", "1970/1/3", "NA"], "date", [DAY, NAN, 2 * DAY, NAN]),
    "moments": (
        ["1970-01-01 00:00:05.5", "1970-01-01T02:00:00+02:00", "1970-1-1 0:01:00 UTC"],
        "date",
        [5.5e6, 0, 60e6],
    ),
    "codes": (["007", "120", "7"], "category", [0, 1, 2]),
    "grouped codes": (["1_2", "12"], "category", [1, 0]),
    "words and a number": (["1", "ash", "oak"], "category", [0, 1, 2]),
    "parts": (["1234-56-78", "1234-56-79"], "category", [0, 1]),
}
STRAY = {
    "word": (["1.5", "2.5", "ask"], "ask"),
    "marker in most rows": (["1", "2", "?", "?", "?"], "?"),
    "money": (["$1,220.00", "$5.00"], "$1,220.00"),
    "decimal comma": (["1", "2,5"], "2,5"),
    "no such day": (["2024-01-01", "2024-01-02", "2024-02-30"], "2024-02-30"),
    "day first": (["31/01/2024", "01/02/2024"], "31/01/2024"),
}


def learn(X, categorical="auto"):
    container = open_container(X)
    schema, table = learn_table(container, categorical, np.zeros((container.n_rows, 1)), (), None)
    return schema, table.blocks[0][:, 0]


def encode(X, schema):
    return encode_table(open_container(X), schema, "the model").blocks[0][:, 0]


def as_file(texts, folder):
    """The command line's reading of these texts."""
    pa.csv.write_csv(pa.table({"x": texts, "y": [1] * len(texts)}), folder / "t.csv")
    with Room() as room:
        source = Source([folder / "t.csv"], Notation(), ["y"], room)
        return read_training_table(source, Choices("y")).features


@pytest.mark.parametrize("repeats", [1, 100])  # short series take another route
@pytest.mark.parametrize("case", READ)
def test_every_container_and_the_command_line_read_alike(case, repeats, tmp_path):
    texts, kind, expected = READ[case]
    texts, expected = texts * repeats, expected * repeats
    for X in [as_file(texts, tmp_path), *(make(texts) for make in CONTAINERS.values())]:
        schema, data = learn(X)
        assert schema.column(0).kind == kind
        assert_array_equal(data, expected)
        assert_array_equal(encode(X, schema), expected)


@pytest.mark.parametrize("case", STRAY)
def test_a_stray_cell_is_named(case, tmp_path):
    texts, stray = STRAY[case]
    for make in CONTAINERS.values():
        with pytest.raises(ValueError, match=r"Column .* of X.*categorical_features") as error:
            learn(make(texts))
        assert f"{stray!r} in row {texts.index(stray)} " in str(error.value)
    if case in ("money", "day first"):  # the command line reads these notations
        return
    with pytest.raises(ValueError) as error:
        as_file(texts, tmp_path)
    assert f"row {texts.index(stray) + 1}: {stray!r}" in str(error.value)


def test_numbers_and_dates_as_text_score_as_themselves():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 3000).round(3)
    numbers = [f"{value:.3f}" for value in x]
    moments = [str(dt.datetime(2021, 1, 1) + dt.timedelta(0, int(value * 1e5))) for value in x]
    for X in (
        pd.DataFrame({"x": numbers}),
        pd.DataFrame({"x": [" ", *numbers[1:]]}),
        pd.DataFrame({"x": [" ", *x[1:]]}),
        np.array([[value, "a"] for value in x]),
        pd.DataFrame({"x": moments}),
    ):
        model = gt.DecisionTreeClassifier().fit(X[:2000], x[:2000] > 50)
        assert model.score(X[2000:], x[2000:] > 50) > 0.995


def test_a_category_dtype_or_a_listed_column_stays_a_category():
    texts = ["1.5", "2.5", "ask"]
    assert learn({"x": texts}, ["x"])[0].column(0).levels == tuple(texts)
    assert learn(pd.DataFrame({"x": texts}, dtype="category"))[0].column(0).levels == tuple(texts)
    assert learn({"x": ["true", "false"]})[0].column(0).levels == ("false", "true")


def test_text_that_is_left_out_of_the_categories_is_read_too():
    assert_array_equal(learn({"x": ["007", " "]}, None)[1], [7, NAN])
    assert_array_equal(learn({"x": ["1970-01-02"]}, "from_dtype")[1], [DAY])
    unused = pd.Categorical(["1970-01-02"] * 200, ["1970-01-02", "ash", "oak"])
    assert_array_equal(learn(pd.DataFrame({"x": unused}), None)[1], [DAY] * 200)


@pytest.mark.parametrize(
    ("value", "text", "number"),
    [(2.5, "2.5", 2.5), (True, "1", 1), (dt.date(1970, 1, 2), "1970-01-02", DAY)],
)
def test_text_at_prediction_is_read_as_the_fitted_kind(value, text, number):
    schema, _ = learn({"x": [value]})
    assert_array_equal(encode({"x": [text, " ", None, value]}, schema), [number, NAN, NAN, number])
    assert_array_equal(encode({"x": [""]}, schema), [NAN])
    for stray in ("ask", dt.timedelta(1)):
        with pytest.raises(ValueError, match=f"Column 'x' of X: '{stray}' in row 1 is not a"):
            encode({"x": [text, stray]}, schema)


def test_a_version_1_model_keeps_its_numbers_as_categories():
    model = gt.load(Path(__file__).parents[1] / "model_file" / "version1_text.gputree")
    assert model.is_categorical_.tolist() == [True]
    assert model.predict({"x": ["12.345", "2.5", "70", "12.3450"]}).tolist() == [1, 2, 3, 3]


@pytest.mark.parametrize("seed", range(30))
def test_a_sample_decides_as_all_the_texts_do(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    forms = ["{}", "{}.5", "0{}", "id{}", "{}-01-01", "${}"]
    picks = rng.choice(forms, 1500, p=rng.dirichlet([0.15] * len(forms)))
    texts = ["", *(form.format(1000 + k) for k, form in enumerate(picks))]
    counts = 1 + rng.pareto(1, len(texts)).astype(int)
    sampled = spelling.spelled_kind(texts, counts)
    monkeypatch.setattr(spelling, "_DRAWS", len(texts))
    assert spelling.spelled_kind(texts, counts) == sampled


def test_many_words_are_not_all_looked_at(monkeypatch):
    looked, look = [], spelling._look
    monkeypatch.setattr(spelling, "_look", lambda *given: looked.append(1) or look(*given))
    assert spelling.spelled_kind([f"id{k}" for k in range(9000)], np.ones(9000, int)) == "text"
    assert len(looked) < 300
