"""The criterion in docs/development.md is one file and one line, and then works everywhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHECK = """
import sys
sys.path.append(sys.argv[2])
if sys.argv[1] == "cuda":
    import devices
    devices.device()
import numpy as np
import gputree as gt
from oracle import candidates

X = np.random.default_rng(0).integers(9, size=(80, 3)).astype(float)
y = (X[:, 0] + X[:, 1] * X[:, 2]).astype(int) % 3
model = gt.DecisionTreeClassifier(criterion="root_gini", backend=sys.argv[1]).fit(X, y)

def loss(*sides):
    return sum(side.sum() * gt.impurity(np.bincount(y[side])) ** 0.5 for side in sides)

tree = model.tree_
left = X[:, tree.feature[0]] <= tree.threshold[0]
assert np.isclose(loss(left, ~left), min(loss(rival, ~rival) for rival in candidates(X)))
assert np.isclose(80 * tree.impurity[0], loss(left | True))
assert np.isclose(model.feature_importances_.sum(), 1)
assert "root_gini = " in gt.export_graphviz(model)
model.save("model.gputree")
assert gt.load("model.gputree").score(X, y) == model.to_sklearn().score(X, y) == 1
"""


@pytest.mark.parametrize(
    "backend", ["numpy", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.slow])]
)
def test_the_documented_criterion(tmp_path, backend):
    shutil.copytree(ROOT / "gputree", tmp_path / "gputree", ignore=shutil.ignore_patterns("__pyc*"))
    page, folder = (ROOT / "docs/development.md").read_text(), tmp_path / "gputree/kernels/criteria"
    source = re.search(r"### Adding a criterion.*?```python\n(.*?)```", page, re.DOTALL)[1]
    (folder / "root_gini.py").write_text(source)
    registry = (folder / "registry.py").read_text()
    (folder / "registry.py").write_text(
        registry.replace("_MODULES = (", '_MODULES = ("root_gini",')
    )
    uncompiled = {"NUMBA_DISABLE_JIT": "1"} if backend == "numpy" else {}  # spares a compilation
    command = [sys.executable, "-c", CHECK, backend, ROOT / "tests"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | uncompiled, check=True)
