"""The commands, run as a user runs them, against the library called from Python."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

pytest.importorskip("duckdb")

import gputree as gt
from gputree.cli import model_input, models, predict, run
from gputree.synthetic import make_table

ROWS = 300
TRAIN = "train houses.csv --target price --drop id --drop band --trees 30 -o m.gputree"
TRAIN_CLASSES = "train houses.csv --target band --drop id --drop price --trees 5 -o m.gputree"


@pytest.fixture
def houses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    area, zone = rng.uniform(30, 200, ROWS), rng.choice(["007", "7", "120"], ROWS)
    price = area + 100 * (zone == "007")
    table = pa.table(
        {
            "id": [f"{n:04}" for n in range(ROWS)],
            "area": pa.array(area, mask=np.arange(ROWS) % 50 == 0),
            "zone": zone,
            "sold": np.datetime64("2024-01-01") + rng.integers(0, 300, ROWS).astype("m8[D]"),
            "garden": rng.random(ROWS) < 0.5,
            "price": price,
            "band": np.where(price > 150, "=1+1", "[low]"),
        }
    )
    pa.csv.write_csv(table, "houses.csv")
    pq.write_table(table, "houses.parquet")
    return table


@pytest.fixture
def gputree(capfd):
    def gputree(line, status=0):
        capfd.readouterr()
        returned = run(line.split())
        printed = capfd.readouterr()
        assert returned == status, printed.err
        return printed

    return gputree


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_train_and_predict_give_the_library_s_model(houses, gputree, suffix):
    out = gputree(TRAIN.replace("csv", suffix)).out
    X, y = houses.select(["area", "zone", "sold", "garden"]), houses["price"].to_numpy()
    expected = gt.RandomForestRegressor(30, random_state=0, oob_score=True).fit(X, y)
    assert f"Out-of-bag R2: {expected.oob_score_:.4f}," in out
    for said in ["Task: regression", "number, 6 missing", "text, 3 categories", "left out"]:
        assert said in out
    assert out.partition("most important")[2].splitlines()[1].split()[0] in ("area", "zone")

    for source in ("houses.csv", "houses.parquet"):
        gputree(f"predict m.gputree {source} --keep id -o out.parquet")
        wanted = {"id": houses["id"].to_pylist(), "prediction": expected.predict(X).tolist()}
        assert pq.read_table("out.parquet").to_pydict() == wanted


def test_a_held_out_score_costs_the_saved_model_no_rows(houses, gputree):
    out = gputree("train houses.csv -t band --drop id --model tree --criterion entropy").out
    assert "Held-out accuracy: " in out
    model = gt.load("houses.gputree")
    assert (model.criterion, model.tree_.n_node_samples[0]) == ("entropy", ROWS)


def test_predict_reads_by_the_schema_in_any_batches(houses, gputree, monkeypatch):
    gputree(TRAIN)
    # Alone, this zone column would be numbers.
    rows = [f"true;{zone};2024-02-01;100\n" for zone in ["7"] * 700 + ["007", "8", "NA"]]
    Path("new.csv").write_text("GARDEN;zone;sold;area\n" + "".join(rows))
    monkeypatch.setattr(model_input, "_BATCH_CELLS", 1)
    printed = gputree("predict m.gputree new.csv")
    header, *values = printed.out.splitlines()
    assert header == '"prediction"'
    np.testing.assert_allclose(np.array(values[:701], float), [100] * 700 + [200], atol=15)
    assert values[701] == values[702]
    assert "'zone' unseen in training, read as missing: 1 rows" in printed.err
    assert "warning" not in printed.err
    assert "'GARDEN' is read as the model's 'garden'" in printed.err


@pytest.mark.parametrize(
    "levels", [["NA", " x ", "y"], [3, 1, 2], [0.5, 1.5, 2], [2**53, 2**53 + 1, 2**53 + 2]]
)
def test_predict_with_categories_learned_in_python(houses, gputree, levels):
    table = pa.table({"kind": levels})
    gt.DecisionTreeRegressor(categorical_features=["kind"]).fit(table, [1, 2, 3]).save("m.gputree")
    pa.csv.write_csv(table, "new.csv")
    assert gputree("predict m.gputree new.csv").out.split()[1:] == ["1", "2", "3"]


def test_predict_with_unnamed_columns_and_two_outputs(houses, gputree):
    gt.DecisionTreeClassifier().fit([[0, 5], [1, 5]], [[1, 3], [2, 4]]).save("m.gputree")
    Path("new.csv").write_text("x1,x0\n5,1\n5,0\n")
    out = gputree("predict m.gputree new.csv").out
    assert out.split() == ['"prediction_0","prediction_1"', "2,4", "1,3"]
    assert "x0 to x1" in gputree("predict m.gputree houses.csv", 1).err


def test_probabilities_and_text_that_a_spreadsheet_would_run(houses, gputree):
    gputree(TRAIN_CLASSES)
    Path("new.csv").write_text(
        "=id,area,zone,sold,garden\n@SUM(A1),199,007,,\n-5,31,7,,\n-2+3,31,7,,\n"
    )
    gputree("predict m.gputree new.csv --keep =id --probabilities -o out.csv.gz")
    written = pa.csv.read_csv("out.csv.gz").to_pydict()
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).startswith(b'"\'=id"')
    assert written["'=id"] == ["'@SUM(A1)", "-5", "'-2+3"]
    assert written["prediction"] == ["'=1+1", "[low]", "[low]"]
    np.testing.assert_allclose(np.add(written["probability_=1+1"], written["probability_[low]"]), 1)

    gputree("predict m.gputree new.csv -o out.parquet")
    assert pq.read_table("out.parquet")["prediction"][0].as_py() == "=1+1"


def test_rows_of_empty_cells_are_answered_and_reported(houses, gputree):
    gputree(TRAIN_CLASSES)
    Path("new.csv").write_text("area,zone,sold,garden\n,,,\n\n,7,,\n")
    printed = gputree("predict m.gputree new.csv")
    assert len(printed.out.splitlines()) == 3
    assert "to keep the rows in step: 1." in printed.err


def test_a_file_without_rows_gives_a_header(houses, gputree):
    gputree(TRAIN_CLASSES)
    Path("new.csv").write_text("area,zone,sold,garden\n")
    assert gputree("predict m.gputree new.csv").out == '"prediction"\n'


@pytest.mark.parametrize("trouble", ["bad cell", "interrupt"])
def test_a_failed_run_leaves_the_old_output(houses, gputree, monkeypatch, trouble):
    gputree(TRAIN)
    Path("new.csv").write_text("area,zone,sold,garden\n" + "1,7,,\n" * 9000 + "big,7,,\n")
    Path("out.csv").write_text("precious")
    before = set(os.listdir())
    monkeypatch.setattr(model_input, "_BATCH_CELLS", 1)
    if trouble == "interrupt":
        answers = iter([{"prediction": [1.0]}])

        def interrupted(*_):
            for answer in answers:
                return answer
            raise KeyboardInterrupt

        monkeypatch.setattr(predict.Answers, "columns", interrupted)
        gputree("predict m.gputree houses.csv -o out.csv", 130)
    else:
        assert "row 9,001: 'big'" in gputree("predict m.gputree new.csv -o out.csv", 1).err
    assert (Path("out.csv").read_text(), set(os.listdir())) == ("precious", before)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("train houses.csv --target prise", 1, "Did you mean 'price'?"),
        ("train houses.csv", 1, "--target"),
        ("train nowhere.csv -t price", 1, "does not exist"),
        ("train houses.csv -t price -o houses.csv", 1, "also an input"),
        ("train houses.csv -t price -o no/m.gputree", 1, "folder does not exist"),
        ("train houses.csv -t band --task regression", 1, "is not a number"),
        ("train houses.csv -t price --criterion gini", 1, "criterion"),
        ("train houses.csv -t price --model tree --trees 3", 1, "for forests"),
        ("train houses.csv -t price --tres 3", 2, "--trees"),
        ("train houses.csv -t price --trees 0", 2, "--trees"),
        ("predict houses.csv houses.parquet", 1, "not a model"),
        ("show houses.csv -o tree.jpeg", 1, ".svg"),
    ],
)
def test_errors_are_short_and_name_the_cause(houses, gputree, line, status, cause):
    message = gputree(line, status).err
    assert cause in message
    assert len(message.splitlines()) <= 2
    assert sorted(os.listdir()) == ["houses.csv", "houses.parquet"]


def test_show_gives_the_out_of_bag_score_a_baseline(houses, gputree):
    X, y = np.arange(400)[:, None], np.arange(400) % 4 == 0
    gt.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y).save("m.gputree")
    assert re.search(
        r"accuracy of about 0\.7[456], for always answering", gputree("show m.gputree").out
    )


def test_show_prints_and_draws_the_chosen_tree(houses, gputree):
    gputree(TRAIN_CLASSES)
    tree = gt.load("m.gputree").estimators_[2]
    out = gputree("show m.gputree --tree 2 --depth 50").out
    assert gt.export_text(tree, max_depth=50, decimals=3) in out
    for said in ["RandomForestClassifier", "=1+1, [low]", "categories: 007, 120, 7"]:
        assert said in out
    assert "at most 4" in gputree("show m.gputree --tree 5", 1).err
    gputree("show m.gputree -o tree.dot")
    assert '0 -> 1 [label=" yes' in Path("tree.dot").read_text()
    assert " rows), class: " in gputree("show m.gputree --depth 1").out
    pytest.importorskip("matplotlib")
    gputree("show m.gputree --depth 2 -o tree.svg")
    assert ElementTree.parse("tree.svg").getroot().tag.endswith("svg")


def test_control_characters_from_a_file_do_not_reach_the_terminal(houses, gputree):
    Path("odd.csv").write_text("\x1b[2J[/b],y\n1,a\n2,b\n")
    out = gputree("train odd.csv -t y --model tree").out
    assert "\x1b" not in out
    assert r"\x1b[2J[/b]" in out


@pytest.mark.xdist_group("cuda")  # it times the GPU too, whose kernels that process has
@pytest.mark.parametrize("table", ["--rows 200 --features 3", "houses.csv -t band --drop id"])
def test_bench_scores_each_library(houses, gputree, table):
    lines = gputree(f"bench {table} --trees 2 --max-depth 2").out.splitlines()
    for library in ("gputree numpy", "scikit-learn"):
        [line] = [line for line in lines if line.strip().startswith(library)]
        assert 0.3 < float(line.split()[-2]) <= 1


def test_demo(gputree):
    out = gputree("demo --rows 2000 --backend numpy").out
    X, y = make_table(2200, 28)
    tree = gt.DecisionTreeClassifier(max_depth=12, random_state=0).fit(X[:2000], y[:2000])
    for said in [
        "accuracy 0.96",
        "class: setosa",
        "numpy",
        f"{tree.score(X[2000:], y[2000:]):.3f}",
    ]:
        assert said in out
    assert "missing" not in out


def test_as_a_module_with_an_ascii_terminal(houses):
    gt.DecisionTreeRegressor().fit({"größe": [1, 2]}, [1, 2]).save("m.gputree")
    command = [sys.executable, "-m", "gputree", "show", str(Path("m.gputree").absolute())]
    settings = {
        "cwd": Path(gt.__file__).parents[1],
        "env": os.environ | {"PYTHONIOENCODING": "ascii"},
    }
    assert rb"gr\xf6\xdfe" in subprocess.check_output(command, **settings)


def test_info(gputree):
    out = gputree("info").out
    assert gt.__version__ in out
    assert ["numpy", "works"] in [line.split() for line in out.splitlines()]


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.zst", "CSV.ZST", "parquet"])
def test_a_cut_file_is_an_error(houses, gputree, suffix):
    plain = "houses.parquet" if suffix == "parquet" else "houses.csv"
    with pa.output_stream(f"packed.{suffix.lower()}") as stream:
        stream.write(Path(plain).read_bytes())
    whole, name = Path(f"packed.{suffix.lower()}").read_bytes(), f"t.{suffix}"
    Path(name).write_bytes(whole)
    gputree(f"train {name} -t price --model tree")
    before = set(os.listdir())
    damaged = [whole[:5], whole[: len(whole) // 2], whole[:-1], whole + whole[:-9]]
    if suffix == "csv.gz":
        damaged.append(whole[:-8] + bytes(4) + whole[-4:])  # its checksum
    for content in damaged:
        Path(name).write_bytes(content)
        for line in (
            f"train {name} -t price -o new.gputree",
            f"predict t.gputree {name} -o out.csv",
            f"predict t.gputree {name}",
        ):
            printed = gputree(line, 1)
            assert f"Cannot read {name}" in printed.err and not printed.out
    assert set(os.listdir()) == before


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_that_differ_only_in_case_stay_apart(houses, gputree, suffix):
    write = pq.write_table if suffix == "parquet" else pa.csv.write_csv
    rng = np.random.default_rng(0)
    X = pa.table({name: rng.random(50) for name in ("t", "T", "T_1")})
    y = X["T"].to_numpy() + 2 * X["T_1"].to_numpy()
    write(X.append_column("y", [y]), f"all.{suffix}")
    gputree(f"train all.{suffix} -t y --model tree -o m.gputree")
    model = gt.load("m.gputree")
    assert model.feature_names_in_.tolist() == ["t", "T", "T_1"]
    np.testing.assert_array_equal(model.predict(X), y)

    write(X.select(["T_1", "T", "t"]), f"turned.{suffix}")
    gputree(f"predict m.gputree turned.{suffix} --keep t --keep T -o out.parquet")
    out = pq.read_table("out.parquet")
    np.testing.assert_array_equal(out["prediction"], y)
    assert out.column_names == ["t", "T", "prediction"]
    assert out["t"].cast(pa.float64()) == X["t"]

    write(X.select(["T", "T_1"]), f"less.{suffix}")
    assert "no column 't'" in gputree(f"predict m.gputree less.{suffix}", 1).err
    assert "no column 't'" in gputree(f"train less.{suffix} -t T --categorical t", 1).err
    write(X.rename_columns(["t", "T", "t"]), f"twice.{suffix}")
    assert "2 columns named 't'" in gputree(f"predict m.gputree twice.{suffix}", 1).err


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_labels_that_are_dates_are_written_as_dates(houses, gputree, unit):
    labels = np.array(["2024-01-01", "2025-01-01"], f"M8[{unit}]")
    gt.DecisionTreeClassifier().fit({"x": [0, 1]}, labels).save("m.gputree")
    Path("new.csv").write_text("x\n1\n0\n")
    gputree("predict m.gputree new.csv -o out.parquet")
    np.testing.assert_array_equal(pq.read_table("out.parquet")["prediction"], labels[::-1])


def test_a_rare_level_among_the_held_out_rows_is_no_warning(houses, gputree):
    rare = models.hold_out(500, 0)[1][0]
    Path("t.csv").write_text(
        "x,y\n" + "".join(f"{'ab'[int(n == rare)]},{n % 2}\n" for n in range(500))
    )
    assert "warning" not in gputree("train t.csv -t y --model tree").err
