"""`gputree demo`."""

import time
from typing import Annotated

from typer import Option

import gputree as gt
from gputree.cli.options import BackendName
from gputree.cli.terminal import progress, say

_FEATURES = 28
_DEPTH = 12


def demo(
    rows: Annotated[int, Option(min=100, help="Rows of the generated table.")] = 1_000_000,
    backend: BackendName = "auto",
) -> None:
    """Train a tree on iris and print it, then time a tree on a million generated rows."""
    from sklearn.datasets import load_iris

    from gputree.synthetic import make_table

    iris = load_iris()
    labels = iris.target_names[iris.target]
    tree = gt.DecisionTreeClassifier(max_depth=2, random_state=0, backend=backend)
    with progress("Training on iris"):
        accuracy = tree.fit(iris.data, labels).score(iris.data, labels)
        drawing = gt.export_text(tree, feature_names=iris.feature_names)
    say(f"A tree of depth 2 on iris, with accuracy {accuracy:.2f} on its 150 rows:\n")
    say(drawing.rstrip() + "\n")

    say(f"A tree of depth {_DEPTH} on a generated table of {rows:,} rows x {_FEATURES} features:\n")
    with progress("Generating the table"):
        X, y = make_table(rows + rows // 10, _FEATURES)
    tree.set_params(max_depth=_DEPTH)
    for name, note in (("first fit", ", with compiling or loading the kernels"), ("next fit", "")):
        with progress("Training"):
            start = time.perf_counter()
            tree.fit(X[:rows], y[:rows])
            seconds = time.perf_counter() - start
        say(f"  {name:<19}{seconds:.3f} seconds{note}")
    with progress("Scoring"):
        accuracy = tree.score(X[rows:], y[rows:])
    say(f"  {'backend':<19}{tree.backend_}")
    say(f"  {'leaves':<19}{tree.get_n_leaves():,}")
    say(f"  {'held-out accuracy':<19}{accuracy:.3f} (the labels are noisy by design)")
