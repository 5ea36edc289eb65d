import inspect
import io
import itertools
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import NotFittedError

import gputree as gt
from growth_cases import table

AWKWARD = ['say "hi"', "<b>a</b> &amp; b", "C:\\new\\N\\", "$x^$ or $\\bad$", "größe]]>"]


@pytest.fixture(scope="module")
def iris():
    X, y = load_iris(return_X_y=True)
    return gt.DecisionTreeClassifier(max_depth=3, random_state=0).fit(X.astype("f4"), y)


@pytest.fixture
def ax():
    figure = pytest.importorskip("matplotlib.figure").Figure(figsize=(14, 8))
    return figure.subplots()


def rendered(source):
    """The lines of text that Graphviz draws."""
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    done = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    assert not done.stderr
    return [e.text for e in ElementTree.fromstring(done.stdout).iterfind(".//{*}text")]


def fitted(X, y):
    return gt.DecisionTreeClassifier(backend="numpy").fit(X, y)


@pytest.mark.parametrize("name", ["export_graphviz", "export_text", "plot_tree"])
def test_arguments_are_those_of_scikit_learn(name):
    ours = inspect.signature(getattr(gt, name)).parameters
    for theirs in inspect.signature(getattr(sklearn.tree, name)).parameters.values():
        assert (ours[theirs.name].default, ours[theirs.name].kind) == (theirs.default, theirs.kind)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1, "show_weights": True},
        {"max_depth": 0, "spacing": 1, "decimals": 4},
        {"feature_names": list("abcd"), "class_names": list("xyz")},
    ],
)
def test_text_is_scikit_learns_but_for_cut_branches(iris, options):
    ours = re.sub(r" \(\d+ rows\).*", "", gt.export_text(iris, **options))
    assert ours == sklearn.tree.export_text(iris.to_sklearn(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"filled": True, "rounded": True, "leaves_parallel": True},
        {"label": "root", "node_ids": True, "rotate": True},
        {"label": "none", "impurity": False, "proportion": True, "precision": 1},
    ],
)
def test_graphviz_draws_the_lines_of_scikit_learn(iris, options):
    options = {"class_names": list("xyz"), **options}
    ours = rendered(gt.export_graphviz(iris, **options))
    theirs = rendered(sklearn.tree.export_graphviz(iris.to_sklearn(), **options))
    ours = [line for line in ours if line.strip() not in ("yes", "no")]
    assert ours == [line for line in theirs if line not in ("True", "False")]


def test_out_file(iris, tmp_path):
    stream, source = io.StringIO(), gt.export_graphviz(iris)
    for target in (stream, tmp_path / "a.dot", str(tmp_path / "b.dot")):
        assert gt.export_graphviz(iris, target) is None
    assert {stream.getvalue(), *(path.read_text() for path in tmp_path.iterdir())} == {source}


@pytest.mark.parametrize("name", AWKWARD)
def test_names_stay_text(name, ax):
    tree = fitted(pd.DataFrame({name: [name, "z"] * 3}), [name, "z"] * 3)
    wanted = {f"class = {name}", "class = z"}
    drawings = [rendered(gt.export_graphviz(tree, special_characters=s)) for s in (False, True)]
    drawings.append([line for a in gt.plot_tree(tree, ax=ax) for line in a.get_text().split("\n")])
    ax.figure.savefig(io.BytesIO(), format="png")
    for lines in drawings:
        assert wanted <= set(lines)
        assert " ".join(lines).startswith((f"{name} in {{{name}}}", f"{name} in {{z}}"))


def test_a_line_break_in_a_name_makes_no_new_rule():
    text = gt.export_text(fitted([[0], [1]], ["a\n|--- b", "c"]))
    assert text.splitlines()[1] == "|   |--- class: a\\n|--- b"


def test_categories_are_shown_by_name():
    tree = fitted(pd.DataFrame({"wood": ["ash", "elm, red", "oak", None]}), [0, 1, 0, 1])
    assert set(gt.export_text(tree).splitlines()[::2]) == {
        "|--- wood in {ash, oak}",
        "|--- wood in {'elm, red'} or missing",
    }


def test_a_long_set_is_cut_short_in_drawings_only():
    levels = [f"level{n}" for n in range(40)]
    tree = fitted(pd.DataFrame({"c": levels * 5}), [0, 1] * 100)
    assert "and 8 more}" in gt.export_graphviz(tree)
    assert gt.export_text(tree).count("level") == 40


@pytest.mark.parametrize(
    ("column", "rule"),
    [
        (pd.to_datetime(["2024-03-01", "2024-03-03"]), "v <= 2024-03-02"),
        (pd.to_timedelta(["1h", "2h"]), "v <= 1:30:00"),
        ([1e-10, 3e-10], "v <= 2.00e-10"),
        ([1.0, np.nan], "v is present"),
    ],
)
def test_thresholds_read_as_the_column_does(column, rule):
    text = gt.export_text(fitted(pd.DataFrame({"v": column}), [0, 1]))
    assert text.splitlines()[0] == f"|--- {rule}"


@pytest.mark.parametrize("side", [0, 1])
def test_the_side_of_missing_values_is_shown(side, ax):
    tree = fitted([[0], [1], [np.nan]], [0, 1, side])
    assert gt.export_text(tree).splitlines()[2 * side].endswith("or missing")
    note = ["yes or missing", "no or missing"][side]
    assert f'0 -> {1 + side} [label=" {note} "]' in gt.export_graphviz(tree)
    assert gt.plot_tree(tree, ax=ax)[3 + side].get_text() == note


def drawn(tree, ax, **options):
    """Each box's lines and each edge's note, which must be the same in both drawings."""
    texts = [note.get_text().split("\n") for note in gt.plot_tree(tree, ax=ax, **options)]
    source = gt.export_graphviz(tree, **options)
    boxes = [text.split("\\n") for text in re.findall(r'^\d+ \[label="(.*?)"', source, re.M)]
    notes = re.findall(r'-> \d+ \[label=" (.*?) "', source)
    assert texts == boxes + [[note] for note in notes]
    return boxes, notes


def test_every_edge_says_yes_or_no(iris, ax):
    lefts = iris.tree_.children_left
    expected = ["yes" if node in lefts else "no" for node in range(1, len(lefts))]
    assert drawn(iris, ax)[1] == expected


def test_only_columns_that_had_gaps_mention_them(ax):
    X = pd.DataFrame({"whole": [0, 0, 0, 1, 1, 1, 1], "gappy": [0, 1, None, 0, 1, 0, 1]})
    tree = fitted(X, list("abbcccc"))
    rules = [line.split("- ")[1] for line in gt.export_text(tree).splitlines()]
    assert [rule for rule in rules if "missing" in rule] == ["gappy >  0.50 or missing"]
    assert drawn(tree, ax)[1] == ["yes", "yes", "no or missing", "no"]
    assert drawn(fitted([[0], [np.nan]], [0, 1]), ax)[1] == ["yes", "no"]  # of "is present"


@pytest.mark.parametrize(
    ("parameters", "total"),
    [
        ({}, "draws"),
        ({"class_weight": "balanced_subsample"}, "weight"),
        ({"bootstrap": False, "class_weight": {0: 2, 1: 1}}, "weight"),
        ({"bootstrap": False}, "samples"),
    ],
)
def test_a_forests_values_add_up_to_the_line_above(parameters, total, ax):
    forest = gt.RandomForestClassifier(1, max_depth=1, random_state=0, **parameters)
    for lines in drawn(forest.fit(*load_breast_cancer(return_X_y=True))[0], ax)[0]:
        (name, whole), (_, parts) = (line.split(" = ") for line in lines[-3:-1])
        assert (name, float(whole)) == (total, pytest.approx(sum(json.loads(parts)), abs=0.002))


def test_many_classes_are_summed_up(ax):
    y = np.repeat([f"c{k:02}" for k in range(15)], np.arange(1, 16))
    (lines,), _ = drawn(fitted(np.zeros((len(y), 1)), y), ax)
    assert " ".join(lines[2:-1]) == "value = {c14: 15, c13: 14, c12: 13, 12 others: 78}"


def test_a_cut_branch_says_its_answer_and_its_rows(ax):
    X, y = np.arange(7)[:, None], np.array([0, 0, 0, 50, 53, 53, 56])
    classes, means = fitted(X, y), gt.DecisionTreeRegressor().fit(X, y)
    leaf, cut = drawn(classes, ax, max_depth=0)[0][1:]
    assert leaf == ["gini = 0.0", "samples = 3", "value = [3, 0, 0, 0]", "class = 0"]
    assert cut == ["(...)", "samples = 4", "class = 53"]
    assert drawn(means, ax, max_depth=0)[0][2] == ["(...)", "samples = 4", "value = 53.0"]
    assert gt.export_text(classes, max_depth=0).endswith(" (4 rows), class: 53\n")
    assert gt.export_text(means, max_depth=0).endswith(" (4 rows), value: [53.00]\n")


def assert_apart(annotations, ax):
    ax.figure.draw_without_rendering()
    frames = [note.get_bbox_patch().get_window_extent() for note in annotations]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(frames, 2))
    assert all(ax.bbox.contains(*f.min) and ax.bbox.contains(*f.max) for f in frames)


@pytest.mark.parametrize("kind", [gt.DecisionTreeClassifier, gt.DecisionTreeRegressor])
@pytest.mark.parametrize(("own_figure", "least"), [(True, 9.5), (False, 7)])
def test_a_full_tree_of_depth_3_is_legible_at_the_default_size(kind, own_figure, least):
    plt = pytest.importorskip("matplotlib.pyplot")
    plt.switch_backend("Agg")
    plt.close("all")
    X, y = table("gini", 3000, classes=2, gaps=0.05)
    X = pd.DataFrame(X).add_prefix("mean concave points ")
    tree = kind(max_depth=3, random_state=0).fit(X, y)
    assert tree.get_n_leaves() == 8
    annotations = gt.plot_tree(tree, ax=None if own_figure else plt.gca())
    assert annotations[0].get_fontsize() >= least
    assert_apart(annotations, plt.gca())
    plt.close("all")


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("kind", [gt.DecisionTreeClassifier, gt.DecisionTreeRegressor])
def test_boxes_fit_the_axes_and_do_not_overlap(kind, outputs, ax):
    rng = np.random.default_rng(0)
    tree = kind(max_leaf_nodes=14).fit(rng.random((90, 3)), rng.integers(3, size=(90, outputs)))
    assert_apart(gt.plot_tree(tree, ax=ax, filled=True, rounded=True), ax)


def test_a_lone_leaf_is_drawn(ax):
    tree = fitted([[0], [1]], ["a", "a"])
    assert gt.export_text(tree) == "|--- class: a\n"
    assert "class = a" in rendered(gt.export_graphviz(tree, filled=True))
    assert len(gt.plot_tree(tree, ax=ax, filled=True, fill_colors=["teal"])) == 1


def test_depth_is_no_limit(ax):
    n = 1100
    tree = gt.DecisionTreeClassifier(max_bins=None).fit(np.arange(n)[:, None], np.arange(n) % 2)
    assert tree.get_depth() == n - 1
    assert gt.export_text(tree, max_depth=None).count("class:") == n
    assert gt.export_graphviz(tree).count("->") == 2 * n - 2
    assert len(gt.plot_tree(tree, ax=ax, fontsize=1)) > 2 * n


def test_bad_arguments_are_named(iris):
    for options in (
        {"feature_names": ["a"]},
        {"class_names": ["a"]},
        {"max_depth": -1},
        {"label": "some"},
        {"fill_colors": ["red"], "filled": True},
    ):
        with pytest.raises(ValueError, match=next(iter(options))):
            gt.export_graphviz(iris, **options)
    with pytest.raises(NotFittedError):
        gt.export_text(gt.DecisionTreeClassifier())
    with pytest.raises(TypeError, match="estimators_"):
        gt.export_text(gt.RandomForestClassifier())
