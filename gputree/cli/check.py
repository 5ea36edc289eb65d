"""Small fits that reach every CUDA kernel. Each must equal the CPU's, bit for bit."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

import gputree as gt
from gputree.backends import choose_backend, to_host
from gputree.synthetic import make_table

_FOREST: dict[str, Any] = {"n_estimators": 2, "max_depth": 9}
_RISE_AND_FALL = (1, -1, 1, -1, 0, 0, 0)


class Case(NamedTuple):
    name: str
    estimator: Any
    classes: int | None = None
    # Of "gaps", "text", "weights", "two outputs", "sparse", "on the GPU" and "explained".
    traits: tuple[str, ...] = ()
    rows: int = 6000  # enough for stored histograms, and for a sibling's to be subtracted
    features: int = 7

    def __str__(self) -> str:
        return ", ".join([self.name, *self.traits])


_Classifier, _Regressor = gt.DecisionTreeClassifier, gt.DecisionTreeRegressor
CASES = (
    Case("2 classes", _Classifier(max_depth=9), 2, ("on the GPU",)),
    Case("5 classes", _Classifier(max_depth=5), 5, ("gaps",)),
    Case("120 classes", _Classifier(max_depth=3), 120, ("text",)),
    Case("entropy", _Classifier(criterion="entropy", max_depth=4), 120, ("weights",)),
    Case("chi-square", _Classifier(criterion="chi_square", max_depth=4), 3, rows=300),
    Case("misclassification", _Classifier(criterion="misclassification", max_depth=4), 3, rows=300),
    Case("regression", _Regressor(max_depth=5), traits=("on the GPU",)),
    Case("Poisson", _Regressor(criterion="poisson", max_depth=4), None, ("two outputs",), 300),
    Case("absolute error", _Regressor(criterion="absolute_error", max_depth=4), rows=1500),
    Case("no bins", _Regressor(max_bins=None, max_depth=4), traits=("gaps",)),
    Case("no bins, random splits", _Regressor(splitter="random", max_bins=None, max_depth=2)),
    Case(
        "no bins, absolute error",
        _Regressor(criterion="absolute_error", max_bins=None, max_depth=1),
        traits=("gaps",),
        rows=4200,  # enough for many warps to share the root
        features=2,
    ),
    Case("3 bins", _Regressor(max_bins=3, max_leaf_nodes=60), traits=("weights",)),
    Case("32 bins, seen more finely", _Regressor(max_bins=32, max_depth=7), features=1),
    Case("forest", gt.RandomForestClassifier(**_FOREST, oob_score=True), 3, ("text", "gaps")),
    Case("extra trees", gt.ExtraTreesRegressor(**_FOREST), traits=("text", "gaps")),
    Case("monotonic", _Regressor(max_depth=6, monotonic_cst=_RISE_AND_FALL), traits=("gaps",)),
    Case("sparse", gt.RandomForestRegressor(**_FOREST, oob_score=True), None, ("sparse", "gaps")),
    Case("extra trees", gt.ExtraTreesRegressor(2), None, ("text", "gaps", "explained"), 60, 14),
    Case("120 classes", _Classifier(max_depth=2), 120, ("text", "explained"), 300),
    Case("regression", _Regressor(max_depth=4), None, ("sparse", "explained"), 300),
    Case("quantiles", gt.RandomForestQuantileRegressor(**_FOREST, oob_score=True), rows=300),
    Case(
        "quantiles",
        gt.ExtraTreesQuantileRegressor(35, max_depth=2),
        traits=("weights", "two outputs", "on the GPU"),
        rows=60,
    ),
    Case(
        "shards",
        gt.RandomForestRegressor(**_FOREST, oob_score=True, memory_budget=1 << 20),
        None,
        ("text", "gaps"),
        rows=20_000,  # so that the table alone exceeds the budget
    ),
    Case("a table that is copied in pieces", _Classifier(max_depth=1), 2, (), 40_000, 28),
)


def outcome_of(case: Case) -> str:
    """The word "same", or what went wrong."""
    try:
        names = differences(case)
    except Exception as error:  # the report is for whatever goes wrong
        return f"FAILED with {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return f"DIFFERS in {', '.join(names)}" if names else "same"


def differences(case: Case) -> list[str]:
    """The names of the results that differ between the backends."""
    on_cpu, on_gpu = (_results(case, backend) for backend in ("numpy", "cuda"))
    return [name for name in on_cpu if on_cpu[name].tobytes() != on_gpu[name].tobytes()]


def _results(case: Case, backend: str) -> dict[str, np.ndarray]:
    X, y, weights = _examples(case)
    if backend == "cuda" and "on the GPU" in case.traits:
        X = choose_backend(backend, work=0).xp.asarray(X)
    model = clone(case.estimator).set_params(backend=backend, random_state=0)
    if backend == "numpy":
        model.set_params(memory_budget=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # of so few trees
        model.fit(X, y, weights)
    results = {f"nodes' {name}": array for name, array in model._forest.arrays().items()}
    results["leaves"] = to_host(model.apply(X))
    results["predictions"] = to_host(model.predict_proba(X) if case.classes else model.predict(X))
    if hasattr(model, "oob_score_"):
        results["out-of-bag values"] = model._fitted.oob_values
    if "explained" in case.traits:
        results["SHAP values"] = to_host(model.shap_values(X))
    if hasattr(model, "mean_forest"):
        results["quantiles"] = to_host(model.predict(X, quantiles=[0.9, 0, 0.25, 1]))
    return results


def _examples(case: Case) -> tuple[Any, np.ndarray, np.ndarray | None]:
    X, y = make_table(case.rows, case.features, case.classes)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, case.rows) if "weights" in case.traits else None
    if "two outputs" in case.traits:
        y = np.abs(np.column_stack([y, X[:, 0]]))
    if "gaps" in case.traits:
        X[rng.random(X.shape) < 0.1] = np.nan
    if "sparse" in case.traits:
        X = sparse.csr_array(np.where(rng.random(X.shape) < 0.3, X, 0))
    if "text" not in case.traits:
        return X, y, weights
    columns = list(X.T)
    for feature, levels in enumerate((3, 50, 2000)):
        columns[feature] = _as_text(columns[feature], levels)
    return {f"x{feature}": column for feature, column in enumerate(columns)}, y, weights


def _as_text(column: np.ndarray, levels: int) -> np.ndarray:
    codes = column.argsort().argsort() * levels // len(column)
    text = np.strings.add("g", codes.astype(str)).astype(object)
    text[np.isnan(column)] = None
    return text
