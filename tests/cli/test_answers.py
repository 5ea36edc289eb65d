"""`predict --explain` and `--quantiles`, against the library called from Python."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree as gt
from gputree.cli import answers, run
from growth_cases import table, with_categories

PARTS = [f"contribution_x{feature}" for feature in range(4)]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(answers, "_EXPLAINED_ROWS", 32)
    X, y = table("gini", 100, gaps=0.1)
    frame = with_categories(X, (5,)).assign(y=y, id=[f"r{n}" for n in range(100)])
    frame.to_parquet("rows.parquet")
    return frame


def train(options):
    assert run(f"train rows.parquet -t y --drop id --trees 5 -o m {options}".split()) == 0
    return gt.load("m")


def predict(options, file="rows.parquet"):
    assert run(f"predict m {file} -o out.parquet {options}".split()) == 0
    return pd.read_parquet("out.parquet")


def test_a_regressor_s_contributions_add_up(rows):
    model, out = train("--task regression"), predict("--explain --keep id")
    assert list(out) == ["id", "prediction", "expected", *PARTS]
    assert out["id"].tolist() == rows["id"].tolist()
    assert_array_equal(out[PARTS], model.shap_values(rows))
    assert_allclose(out["expected"] + out[PARTS].sum(axis=1), out["prediction"], atol=1e-12)


def test_the_predicted_class_is_explained_unless_another_is_named(rows):
    shares = train("").predict_proba(rows)
    for options, expected in [("--explain", shares.max(1)), ("--explain-class 2", shares[:, 2])]:
        out = predict(options)
        assert_allclose(out["expected"] + out[PARTS].sum(axis=1), expected, atol=1e-12)


@pytest.mark.parametrize("kind", [gt.DecisionTreeClassifier, gt.ExtraTreesQuantileRegressor])
def test_each_output_has_its_own_columns(rows, kind):
    model = kind(max_depth=3).fit(rows.iloc[:, :4], np.column_stack([rows["y"], rows["y"] % 2]))
    model.save("m")
    out = predict("--explain" + " --quantiles 0.9" * hasattr(model, "mean_forest"))
    total = out["expected_1"] + out.filter(like="contribution_1_").sum(axis=1)
    if hasattr(model, "mean_forest"):
        assert_array_equal(out["quantile_1_0.9"], model.predict(rows, 0.9)[:, 1])
        assert_allclose(total, out["mean_1"], atol=1e-12)
    else:
        assert_allclose(total, model.predict_proba(rows)[1].max(1), atol=1e-12)


@pytest.mark.parametrize("kind", ["quantile-forest", "quantile-extra-trees"])
def test_a_quantile_forest_reads_whole_numbers_as_numbers(rows, kind, capfd):
    model, out = train(f"--model {kind} --min-samples-leaf 5"), predict("--quantiles 0.05,.95")
    assert f"Task: regression (--model {kind})." in capfd.readouterr().out
    assert list(out) == ["prediction", "quantile_0.05", "quantile_0.95"]
    assert_array_equal(out, model.predict(rows, [0.5, 0.05, 0.95]))
    assert_array_equal(predict("")["prediction"], out["prediction"])
    assert run(["show", "m"]) == 0


def test_a_file_of_no_rows_gets_the_header(rows):
    train("--model quantile-forest")
    rows[:0].to_parquet("none.parquet")
    out = predict("--explain --quantiles 0.1", "none.parquet")
    assert (len(out), list(out)) == (0, ["prediction", "quantile_0.1", "mean", "expected", *PARTS])


@pytest.mark.parametrize(
    ("trained", "line", "said"),
    [
        ("", "predict m rows.parquet --quantiles 0.5", "--model quantile-forest"),
        ("", "predict m rows.parquet --explain-class 7", "one of 0, 1, 2; got '7'"),
        ("", "train rows.parquet -t y --model quantile-forest --task classification", "regression"),
        ("--task regression", "predict m rows.parquet --explain-class 1", "for classifiers"),
        ("--model quantile-forest", "predict m rows.parquet --quantiles 5,95", "from 0 to 1"),
        ("--model quantile-forest", "predict m rows.parquet --quantiles low", "from 0 to 1"),
    ],
)
def test_a_wrong_option_is_named(rows, trained, line, said, capfd):
    train(trained)
    assert run(line.split()) != 0
    assert said in capfd.readouterr().err


def test_a_true_or_false_class_is_named_as_a_file_spells_it(rows):
    model = gt.DecisionTreeClassifier(max_depth=2).fit(rows.drop(columns=["y", "id"]), rows.y == 1)
    model.save("m")
    assert predict("--explain-class true")["expected"][0] == model.expected_value_[1]
