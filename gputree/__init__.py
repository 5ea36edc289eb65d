"""Decision trees and forests for large tables, on a GPU or a CPU, with scikit-learn's API."""

# joblib and PyArrow import these two, which fail to load once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import importlib
from typing import TYPE_CHECKING, Any

from gputree.version import __version__ as __version__

# Each public name and its module, which is imported on first use: scikit-learn and Numba take a
# second or two to load, and `gputree --help` needs neither.
_HOMES = {
    "DecisionTreeClassifier": "estimators.trees",
    "DecisionTreeRegressor": "estimators.trees",
    "ExtraTreeClassifier": "estimators.trees",
    "ExtraTreeRegressor": "estimators.trees",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesQuantileRegressor": "estimators.quantile_forests",
    "ExtraTreesRegressor": "estimators.forests",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestQuantileRegressor": "estimators.quantile_forests",
    "RandomForestRegressor": "estimators.forests",
    "UnseenLevelWarning": "data.schema",
    "export_graphviz": "export.graphviz",
    "export_text": "export.text",
    "impurity": "measures",
    "information_gain": "measures",
    "load": "estimators.loading",
    "plot_tree": "export.plot",
}
# Editors and type checkers run nothing, so the names are spelled out for them.
__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesQuantileRegressor",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
    "UnseenLevelWarning",
    "export_graphviz",
    "export_text",
    "impurity",
    "information_gain",
    "load",
    "plot_tree",
]

if TYPE_CHECKING:
    from gputree.data.schema import UnseenLevelWarning
    from gputree.estimators.forests import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from gputree.estimators.loading import load
    from gputree.estimators.quantile_forests import (
        ExtraTreesQuantileRegressor,
        RandomForestQuantileRegressor,
    )
    from gputree.estimators.trees import (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
    )
    from gputree.export.graphviz import export_graphviz
    from gputree.export.plot import plot_tree
    from gputree.export.text import export_text
    from gputree.measures import impurity, information_gain
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
        found = globals()[name] = getattr(home, name)
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
