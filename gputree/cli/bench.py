"""`gputree bench`."""

import copy
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Argument, Option

import gputree as gt
from gputree.cli import models, options
from gputree.cli.kept_rows import Room
from gputree.cli.terminal import progress, say, say_table
from gputree.cli.train import open_source, read_and_describe
from gputree.cli.training_table import Choices, Task

_FEWEST_ROWS = 10


@options.grouped(choices=options.choices, notation=options.notation)
def bench(
    choices: Choices,
    notation: dict[str, Any],
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", help=options.FILES_HELP, show_default="a generated table"),
    ] = None,
    rows: Annotated[int, Option(min=_FEWEST_ROWS, help="Of the generated table.")] = 100_000,
    features: Annotated[int, Option(min=1, help="Of the generated table.")] = 28,
    model: models.ModelKind = "forest",
    trees: Annotated[int, Option(min=1, help="In a forest.")] = 20,
    max_depth: options.MaxDepth = None,
    jobs: options.Jobs = None,
    peer: Annotated[bool, Option("--sklearn/--no-sklearn", help="Time scikit-learn too.")] = True,
) -> None:
    """Time the backends that work here, beside scikit-learn."""
    import sklearn.ensemble
    import sklearn.tree
    from joblib import effective_n_jobs

    from gputree.backends import backend_problems
    from gputree.synthetic import make_table

    if not files:
        if choices.target:
            raise ValueError("--target needs a file.")
        task: Task = choices.task or "classification"
        X, y = make_table(rows, features, 2 if task == "classification" else None)
        say(f"Generated {rows:,} rows x {features:,} features for {task}.")
    else:
        with Room() as room:
            room.size = sys.maxsize  # scikit-learn needs the rows in memory
            table = read_and_describe(open_source(files, notation, choices, room), choices)
        X, y, task = table.features, table.target, table.task
        if len(y) < _FEWEST_ROWS:
            raise ValueError(f"{files[0]} has too few rows to hold some out.")
    used, held = models.hold_out(len(y), seed=0)

    threads = effective_n_jobs(-1 if jobs is None else jobs)
    shared = {"max_depth": max_depth, "random_state": 0}
    shared |= {"n_estimators": trees, "n_jobs": threads} if models.is_forest(model) else {}
    problems = backend_problems()
    results = {}
    for backend in (name for name, problem in problems.items() if problem is None):
        estimator = models.new_estimator(gt, model, task, **shared)
        estimator.set_params(backend=backend, n_jobs=threads)
        with progress(f"Timing the {backend} backend"):
            _measure(estimator, X, y, used, held)  # compiles whichever kernels this table needs
            results[f"gputree {backend}"] = _measure(estimator, X, y, used, held)
    if peer:
        library = sklearn.ensemble if models.is_forest(model) else sklearn.tree
        with progress("Timing scikit-learn"):
            theirs = models.new_estimator(library, model, task, **shared)
            results["scikit-learn"] = _measure(theirs, _as_floats(X), y, used, held)

    size = f"{trees} trees, " * models.is_forest(model)
    say(f"\n{type(estimator).__name__}: {size}{len(used):,} rows, CPU threads: {threads}.\n")
    header = ["library", "fit (s)", "predict (s)", f"held-out {models.score_name(estimator)}"]
    lines = [[name, *(f"{figure:.3f}" for figure in result)] for name, result in results.items()]
    if peer:
        header.append("fit speed-up")
        for line, (seconds, _, _) in zip(lines, results.values(), strict=True):
            line.append(f"{results['scikit-learn'][0] / seconds:.1f}x")
    say_table(header, lines)
    if task == "classification":
        baseline = np.unique(y[held], return_counts=True)[1].max() / len(held)
        say(f"\nAlways answering the commonest class scores {baseline:.3f}.")
    else:
        say("\nAlways answering the mean scores 0.")
    for name, problem in problems.items():
        if problem:
            say(f"\nNot timed: {name}. {problem}")


@models.expecting_unseen_levels()
def _measure(
    estimator: Any, X: Any, y: np.ndarray, used: np.ndarray, held: np.ndarray
) -> tuple[float, float, float]:
    """Seconds to fit, seconds to predict the held-out rows, and the score on those."""
    X_used, X_held = (X.take(r) if isinstance(X, pa.Table) else X[r] for r in (used, held))
    estimator, y_used = copy.copy(estimator), y[used]
    start = time.perf_counter()
    estimator.fit(X_used, y_used)
    fitted = time.perf_counter()
    estimator.predict(X_held)
    return fitted - start, time.perf_counter() - fitted, estimator.score(X_held, y[held])


def _as_floats(X: Any) -> np.ndarray:
    """For scikit-learn, which gets categories as their numbers and refuses infinity."""
    if isinstance(X, np.ndarray):
        return X
    floats = np.empty(X.shape, np.float32)
    most = np.finfo(np.float32).max
    for index, column in enumerate(X.columns):
        values = column.combine_chunks()
        if pa.types.is_dictionary(values.type):
            values = values.indices
        elif pa.types.is_timestamp(values.type):
            values = values.cast(pa.int64())
        values = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        floats[:, index] = values.clip(-most, most)
    return floats
