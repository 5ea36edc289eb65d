"""`gputree show`."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import gputree as gt
from gputree.atomic import replacing
from gputree.cli import models, options
from gputree.cli.output import check_output
from gputree.cli.terminal import say, say_table

_DRAWINGS = (".svg", ".png", ".pdf")
_MOST_NAMED = 6
_MOST_COLUMNS = 100
_MOST_ROOTS = 10


def show(
    model_file: options.ModelFile,
    tree: Annotated[int, Option(min=0, help="Which tree, counting from 0.")] = 0,
    depth: Annotated[int, Option(min=1, help="Levels of splits to show.")] = 3,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the tree to a .svg, .png, .pdf, .dot or .txt file."),
    ] = None,
) -> None:
    """Print a model's summary, and print or draw one of its trees."""
    if output:
        check_output(output, model_file)
        _check_format(output.suffix.lower())
    model = gt.load(model_file)
    trees = getattr(model, "estimators_", [model])
    if tree >= len(trees):
        raise ValueError(f"--tree is at most {len(trees) - 1} for {model_file}; got {tree}.")

    _summarise(model)
    chosen = trees[tree]
    shown = f"Tree {tree}, {min(depth, chosen.get_depth())} of {chosen.get_depth()} levels"
    if output:
        with replacing(output) as draft:
            _write(chosen, depth, draft)
        say(f"\n{shown}: saved {output}.")
    else:
        say(f"\n{shown}:\n\n{_rules(chosen, depth).rstrip()}")


def _check_format(suffix: str) -> None:
    if suffix not in (*_DRAWINGS, ".dot", ".txt"):
        raise ValueError("--output must end in .svg, .png, .pdf, .dot or .txt.")
    if suffix in _DRAWINGS and not importlib.util.find_spec("matplotlib"):
        raise ImportError(f'A {suffix} drawing needs matplotlib: pip install ".[plot]"')


def _summarise(model: Any) -> None:
    forest, schema = model._forest, model._schema
    facts = [
        ("trees", f"{forest.n_trees:,}"),
        ("leaves", f"{(len(forest.rows) + forest.n_trees) // 2:,}"),
        ("greatest depth", f"{forest.depth.max():,}"),
        ("trained on", model.backend_),
        *(("classes", _some(labels.tolist())) for labels in schema.classes),
    ]
    if hasattr(model, "oob_score_"):
        facts.append(("out-of-bag score", f"{model.oob_score_:.4f}"))
        if model.n_outputs_ == 1 and not getattr(model, "class_weight", None):
            facts.append(("baseline", _baseline(model)))
    say(f"{model!r}\n")
    say_table(("model", ""), facts)

    columns = [
        (name, f"categories: {_some(column.levels)}" if column.levels else column.kind)
        for name, column in zip(models.feature_names(model), schema.columns, strict=True)
    ]
    if len(columns) > _MOST_COLUMNS:
        columns[_MOST_COLUMNS:] = [(f"and {len(columns) - _MOST_COLUMNS:,} more", "")]
    say()
    say_table(("column", "holds"), columns)
    models.say_importances(model)


def _baseline(model: Any) -> str:
    """The roots hold the classes' shares, unless class weights have changed those."""
    if not hasattr(model, "classes_"):
        return "an R² of 0, for always answering the mean"
    shares = np.mean([tree.tree_.value[0, 0] for tree in model.estimators_[:_MOST_ROOTS]], axis=0)
    return f"an accuracy of about {shares.max():.2f}, for always answering the commonest class"


def _some(values: Sequence[Any]) -> str:
    more = f" and {len(values) - _MOST_NAMED:,} more" if len(values) > _MOST_NAMED else ""
    return ", ".join(map(str, values[:_MOST_NAMED])) + more


def _rules(tree: Any, depth: int) -> str:
    return gt.export_text(tree, max_depth=depth - 1, decimals=3)


def _write(tree: Any, depth: int, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        path.write_text(_rules(tree, depth), encoding="utf-8")
    elif suffix == ".dot":
        gt.export_graphviz(tree, path, max_depth=depth - 1, filled=True, rounded=True)
    else:
        from gputree.export.plot import tree_figure

        tree_figure(tree, depth - 1).savefig(path)
