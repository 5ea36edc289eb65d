"""The kinds of model that the commands train, and how they are scored and summarised."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Annotated, Any, Literal

import numpy as np
from typer import Option

from gputree.cli.terminal import say, say_table
from gputree.cli.training_table import Choices, Task
from gputree.data.schema import UnseenLevelWarning

ModelKind = Annotated[
    Literal["forest", "extra-trees", "tree", "extra-tree"],
    Option(metavar="KIND", help="forest, extra-trees, tree or extra-tree."),
]
TrainedKind = Annotated[
    Literal[
        "forest", "extra-trees", "tree", "extra-tree", "quantile-forest", "quantile-extra-trees"
    ],
    Option(
        metavar="KIND",
        help="forest, extra-trees, tree, extra-tree, quantile-forest or quantile-extra-trees.",
    ),
]
_CLASS_NAMES = {
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "tree": "DecisionTree",
    "extra-tree": "ExtraTree",
    "quantile-forest": "RandomForestQuantile",
    "quantile-extra-trees": "ExtraTreesQuantile",
}
_MOST_LISTED = 10
_DRAWN_AT_ONCE = 1_000_000  # rows; a draw takes 8 bytes for each


def is_forest(kind: str) -> bool:
    return kind not in ("tree", "extra-tree")


def choices_for(kind: str, choices: Choices) -> Choices:
    """Quantiles are of numbers, however few distinct ones the target has."""
    if not kind.startswith("quantile"):
        return choices
    if choices.task == "classification":
        raise ValueError(f"--model {kind} is for regression, not for --task classification.")
    return choices._replace(task="regression")


def new_estimator(library: ModuleType, kind: str, task: Task, **parameters: Any) -> Any:
    """A parameter that is None keeps its default."""
    name = _CLASS_NAMES[kind] + ("Classifier" if task == "classification" else "Regressor")
    return getattr(library, name)(**{k: v for k, v in parameters.items() if v is not None})


def held_rows(n_rows: int, seed: int) -> np.ndarray:
    """The mask of a random fifth."""
    held, rng = np.zeros(n_rows, bool), np.random.default_rng(seed)
    for start in range(0, n_rows, _DRAWN_AT_ONCE):
        part = held[start : start + _DRAWN_AT_ONCE]
        part[rng.choice(len(part), len(part) // 5, replace=False)] = True
    return held


def hold_out(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, and a random fifth to score on."""
    held = held_rows(n_rows, seed)
    return np.flatnonzero(~held), np.flatnonzero(held)


@contextmanager
def expecting_unseen_levels() -> Iterator[None]:
    """Rows that were held out at random may have a rare level, and the user can do nothing."""
    with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
        yield


def score_name(estimator: Any) -> str:
    return "accuracy" if hasattr(estimator, "predict_proba") else "R2"


def feature_names(estimator: Any) -> list[str]:
    numbered = (f"x{index}" for index in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", numbered))


def say_importances(estimator: Any) -> None:
    names, shares = feature_names(estimator), estimator.feature_importances_
    ranked = np.argsort(-shares, kind="stable")[:_MOST_LISTED]
    if rows := [(names[index], f"{shares[index]:.3f}") for index in ranked if shares[index] > 0]:
        say()
        say_table(("most important columns", "share of impurity removed"), rows)
