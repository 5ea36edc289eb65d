"""The scores of `train` and `evaluate`, against scikit-learn's metrics and dummies."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from test_commands import gputree  # noqa: F401

import gputree as gt
from gputree.cli import model_input, models, train

# ruff: noqa: F811
ROWS = 900


@pytest.fixture(autouse=True)
def X(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_input, "_BATCH_CELLS", 1)
    return pd.DataFrame(np.random.default_rng(0).random((ROWS, 2)), columns=["a", "b"])


def noisy(X):
    return X["a"].to_numpy() + np.random.default_rng(1).random(ROWS)


def class_scores(y, shares, labels):
    numbers = np.searchsorted(labels, y)
    guesses = np.tile(np.bincount(numbers) / len(y), (len(y), 1))
    return {
        name: {"model": metric(shares), "baseline": metric(guesses)}
        for name, metric in {
            "accuracy": lambda p: metrics.accuracy_score(numbers, p.argmax(1)),
            "auc": lambda p: metrics.roc_auc_score(np.eye(len(labels))[numbers], p.round(12)),
            "log_loss": lambda p: metrics.log_loss(numbers, p),
        }.items()
    }


def number_scores(y, predicted):
    return {
        name: {"model": metric(y, predicted), "baseline": metric(y, np.full(len(y), y.mean()))}
        for name, metric in {
            "r2": metrics.r2_score,
            "mae": metrics.mean_absolute_error,
            "rmse": metrics.root_mean_squared_error,
        }.items()
    }


def assert_printed(out, expected):
    first = re.search(r": (\S+), against a baseline of (\S+) for always", out).groups()
    others = re.findall(r"(?m)^  (?:AUC|log loss|.* error) +(\S+) +(\S+)$", out)
    wanted = [list(both.values()) for both in expected.values()]
    np.testing.assert_allclose(np.array([first, *others], float), wanted, atol=6e-5)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("labels", [["007", "7", "NO"], [False, True], [-7, 3, 2**53 + 1]])
def test_evaluate_a_classifier(X, gputree, labels, suffix):
    y = pd.Series(np.sort(labels)[(noisy(X) * len(labels) / 2).astype(int)], name="kind")
    model = gt.RandomForestClassifier(10, max_depth=4, random_state=0).fit(X[:300], y[:300])
    model.save("m.gputree")
    getattr(X.assign(kind=y), f"to_{suffix}")(f"t.{suffix}", index=False)
    found = json.loads(gputree(f"evaluate m.gputree t.{suffix} --json").out)
    expected = class_scores(y, model.predict_proba(X), model.classes_)
    for name, both in expected.items():
        assert found["scores"][name] == pytest.approx(both, abs=1e-5)
    assert (found["target"], found["rows"], found["baseline_answer"]) == ("kind", ROWS, y.mode()[0])
    precision, recall, _, counts = metrics.precision_recall_fscore_support(y, model.predict(X))
    by_class = zip(model.classes_, counts, precision, recall, counts / ROWS, strict=True)
    assert [tuple(one.values()) for one in found["classes"]] == list(by_class)
    out = gputree(f"evaluate m.gputree t.{suffix}").out
    assert_printed(out, expected)
    assert re.search(rf"{labels[0]} +{counts[0]} +{precision[0]:.4f} +{recall[0]:.4f}", out)


def test_evaluate_a_regressor_of_large_numbers(X, gputree):
    y = 1e9 + noisy(X)
    X.assign(y=y)[:300].to_csv("t.csv", index=False)
    gputree("train t.csv -t y --trees 3 --no-score")
    X.assign(y=np.where(X.index < 5, np.nan, y)).to_csv("new.csv", index=False)
    found = json.loads(gputree("evaluate t.gputree new.csv --json").out)
    for name, both in number_scores(y[5:], gt.load("t.gputree").predict(X[5:])).items():
        assert found["scores"][name] == pytest.approx(both, abs=1e-6)
    assert (found["rows"], found["rows_without_target"]) == (ROWS - 5, 5)


@pytest.mark.parametrize("trees", [3, 30])  # with 3, many rows are never out of bag
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_out_of_bag_scores(X, gputree, monkeypatch, task, trees):
    monkeypatch.setattr(train, "_FEWEST_OUT_OF_BAG_TREES", 1)
    y = noisy(X) > 1.2 if task == "classification" else noisy(X)
    X.assign(y=y).to_parquet("t.parquet")
    out = gputree(f"train t.parquet -t y --trees {trees}").out
    model = gt.load("t.gputree")
    left_out = np.any([~np.isin(X.index, drawn) for drawn in model.estimators_samples_], 0)
    if task == "regression":
        expected = number_scores(y[left_out], model.oob_prediction_[left_out])
    else:
        expected = class_scores(y[left_out], model.oob_decision_function_[left_out], model.classes_)
    assert_printed(out, expected)
    assert model.oob_score_ == pytest.approx(next(iter(expected.values()))["model"])
    assert model.oob_score is True


def test_held_out_scores(X, gputree):
    y, (used, held) = noisy(X), models.hold_out(ROWS, 0)
    X.assign(y=y).to_parquet("t.parquet")
    trial = gt.DecisionTreeRegressor(max_depth=2, random_state=0).fit(X.iloc[used], y[used])
    out = gputree("train t.parquet -t y --model tree --max-depth 2").out
    assert_printed(out, number_scores(y[held], trial.predict(X.iloc[held])))
    assert "no better" not in out


def test_a_model_that_loses_to_its_baseline_says_so(X, gputree):
    X.assign(y=np.where(X.index % 9, "no", "yes")).to_csv("t.csv", index=False)
    out = gputree("train t.csv -t y --trees 30").out
    assert "a baseline of 0.8889 for always answering 'no'.\nBy accuracy, the model does no" in out


def test_unusual_labelled_files(gputree):
    def evaluate(text, more="-t y", status=0):
        Path("t.csv").write_text(text)
        return gputree(f"evaluate m.gputree t.csv --json {more}", status)

    gt.DecisionTreeClassifier().fit({"x": [0, 1]}, ["NA", "b"]).save("m.gputree")
    found = json.loads(evaluate("x,y\n0,NA\n1,new\n1,\n1, b \n").out)
    assert found["scores"]["accuracy"] == {"model": 2 / 3, "baseline": 1 / 3}
    assert (found["rows_of_unknown_classes"], found["rows_without_target"]) == (1, 1)
    found = json.loads(evaluate("x,y\n1,b\n").out)
    assert found["scores"]["auc"]["model"] is found["classes"][0]["recall"] is None
    assert "Pass --target" in evaluate("x,y\n1,b\n", "", 1).err
    assert "no column 'y'" in evaluate("x\n1\n", status=1).err
    assert "No row has a target" in evaluate("x,y\n1,\n", status=1).err
    assert "row of totals" in evaluate("id,x,y\n1,1,b\nTotal,1,b\n", status=1).err


def test_the_documented_commands(gputree):
    """Those that time a large table are left out."""
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text(encoding="utf-8")
    setup, *blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    exec(shlex.split(setup)[2].replace("5000", "500"), {})
    commands = re.findall(r"(?m)^gputree (?!bench|demo)(.*)", "".join(blocks))
    printed = {command: gputree(command).out for command in commands}
    shown = re.search(r"```text\n(.*?)```", page, re.DOTALL)[1]
    assert re.sub(r"[\d. ]", "", shown) in re.sub(r"[\d. ]", "", printed[commands[0]])
    assert json.loads(printed["evaluate houses.gputree houses.csv --json"])["rows"] == 500
