"""What an editor, a type checker and `help` show."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gputree as gt

NAMES = [name for name in gt.__all__ if name.endswith(("Classifier", "Regressor"))]
# Each comment is part of what mypy must say of its line.
PROGRAM = """
import gputree as gt
forest = gt.RandomForestClassifier(10, max_depth=3).fit([[0]], [0])
reveal_type(forest)  # forests.RandomForestClassifier
reveal_type(forest.oob_score_)  # "float"
reveal_type(forest.n_features_in_)  # "int"
reveal_type(forest.classes_)  # numpy.ndarray
reveal_type(forest.estimators_[0])  # trees.DecisionTreeClassifier
reveal_type(forest.estimators_[0].tree_.node_count)  # "int"
reveal_type(gt.export_text(forest.estimators_[0]))  # "str"
reveal_type(gt.__version__)  # "str"
gt.DecisionTreeRegressor(max_depth="3")  # incompatible type
gt.plot_tree(forest, depth=3)  # Unexpected keyword
gt.RandomForest  # has no attribute
""" + "".join(f'reveal_type(gt.{name})  # "def (\n' for name in gt.__all__)


def test_a_type_checker_sees_every_public_name(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    report = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    said = re.findall(r"program\.py:(\d+): (.*)", report.stdout.replace("builtins.", ""))
    for number, line in enumerate(PROGRAM.splitlines(), 1):
        found = " ".join(message for place, message in said if int(place) == number)
        expected = line.partition("  # ")[2]
        assert expected in found if expected else not found, (line, report.stdout, report.stderr)


def test_every_public_name_is_there_and_documented():
    assert gt.__all__ == sorted(gt._HOMES)
    assert all(getattr(gt, name).__doc__ for name in gt.__all__)


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_s_example_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(gt, name).__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


@pytest.mark.parametrize("name", NAMES)
def test_the_docstring_lists_the_fitted_attributes(name):
    model = getattr(gt, name)()
    if hasattr(model, "oob_score"):
        model.set_params(bootstrap=True, oob_score=True)
    model.fit({"x": range(8)}, [0, 1] * 4)
    section = model.__doc__.partition("\nAttributes\n")[2].partition("\nExamples\n")[0]
    fitted = [found for found in dir(model) if re.fullmatch(r"[a-z]\w*_", found)]
    assert sorted(re.findall(r"^(\w+)\n    \S", section, re.MULTILINE)) == fitted
