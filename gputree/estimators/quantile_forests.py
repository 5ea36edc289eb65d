"""The two quantile forests."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from gputree.estimators import forests, trees
from gputree.estimators.attributes import ForestRegressorAttributes
from gputree.estimators.base import AnyExamples, Plan
from gputree.estimators.docstrings import document
from gputree.estimators.ensemble import Ensemble, Tree
from gputree.estimators.memory import or_on_host
from gputree.estimators.tasks import Regressor
from gputree.fitted import Fitted
from gputree.growth.leaf_members import Bootstraps, list_leaf_targets, medians_out_of_bag
from gputree.growth.recipe import Examples
from gputree.kernels.backend import Backend
from gputree.kernels.table import Array, Table
from gputree.model import leaf_targets
from gputree.model.forest import Forest


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class QuantileForest(ForestRegressorAttributes, Regressor, Ensemble[Tree]):
    max_features: int | float | str | None = 1.0

    _keeps_targets = True

    def predict(self, X: Any, quantiles: Any = 0.5, *, check_input: bool = True) -> Array:  # type: ignore[override]
        """Quantiles of the training targets that share each row's leaves; by default the median.

        (rows,) for one number and (rows, quantiles) for a list of them. Several outputs add an
        axis after the rows.
        """
        wanted = _read_quantiles(quantiles)
        found = self._quantiles(X, wanted.reshape(-1))
        found = found if wanted.ndim else found[:, :, 0]
        return found if self.n_outputs_ > 1 else found[:, 0]

    def mean_forest(self) -> Any:
        """The same trees as a plain forest. It predicts means, and can be explained or exported."""
        parameters = {name: getattr(self, name) for name in self._mean._get_param_names()}
        fitted = self._fitted._replace(leaf_targets=None, oob_score=None, oob_values=None)
        return self._mean(**parameters)._restore(fitted)

    @property
    def expected_value_(self) -> NoReturn:
        raise AttributeError(_only_of_means("expected_value_"))

    def shap_values(self, X: Any) -> NoReturn:
        """Refused: use `mean_forest().shap_values`."""
        raise ValueError(_only_of_means("shap_values(X)"))

    def explain(self, X: Any) -> NoReturn:
        """Refused: use `mean_forest().explain`."""
        raise ValueError(_only_of_means("explain(X)"))

    def to_sklearn(self) -> NoReturn:
        """Refused: use `mean_forest().to_sklearn`."""
        raise ValueError(_only_of_means("to_sklearn()"))

    def to_onnx(self) -> NoReturn:
        """Refused: use `mean_forest().to_onnx`."""
        raise ValueError(_only_of_means("to_onnx()"))

    def _quantiles(self, X: Any, quantiles: np.ndarray) -> Array:
        listed = self._listed

        def kernel(backend: Backend, forest: Forest, table: Table) -> Array:
            return leaf_targets.predict_quantiles(backend, forest, table, listed, quantiles)

        return self._route(X, kernel)

    def _values(self, X: Any) -> Array:
        return self._quantiles(X, np.array([0.5]))[:, :, 0]

    @property
    def _listed(self) -> leaf_targets.LeafTargets:
        listed = self._fitted.leaf_targets
        assert listed is not None
        return listed

    def _prepare(self, X: Any, y: Any, sample_weight: Any = None) -> Plan:
        if self.monotonic_cst is not None:
            raise ValueError(
                "monotonic_cst cannot make quantiles monotonic, since they are training targets. "
                f"{self._mean.__name__} takes it, for means."
            )
        return super()._prepare(X, y, sample_weight)

    def _with_new_trees(self, fitted: Fitted, plan: Plan, grown: Forest) -> Fitted:
        examples = plan.examples
        assert isinstance(examples, Examples)
        bootstraps = Bootstraps(plan.seeds, plan.recipe.draws, examples.weights)
        listed = self._on_every_row(
            examples, grown, lambda backend: list_leaf_targets(backend, grown, examples, bootstraps)
        )
        if plan.earlier is not None:
            listed = leaf_targets.join([self._listed, listed])
        return fitted._replace(leaf_targets=listed)

    def _out_of_bag(self, fitted: Fitted, examples: AnyExamples) -> tuple[np.ndarray, np.ndarray]:
        forest, listed = fitted.forest, fitted.leaf_targets
        assert isinstance(examples, Examples) and listed is not None
        bootstraps = Bootstraps(fitted.seeds, fitted.samplings[0].draws, examples.weights)
        known = forest, examples.table, listed, bootstraps
        return self._on_every_row(examples, forest, lambda on: medians_out_of_bag(on, *known))

    def _on_every_row(
        self, examples: Examples, forest: Forest, job: Callable[[Backend], Any]
    ) -> Any:
        backend = self._predicting_backend(examples.table, forest.n_trees)
        return or_on_host(backend, examples.table, "a quantile forest", job)

    def _members(self) -> Iterator[Tree]:
        """Each predicts its means. It carries its targets in case it is assigned to a forest."""
        offsets = self._forest.offsets
        for tree, first, stop in zip(super()._members(), offsets, offsets[1:], strict=False):
            tree._carried = tree._forest, self._listed.between(first, stop)
            yield tree

    def _with_members(self, fitted: Fitted, members: Iterable[Tree]) -> Fitted:
        parts = []
        for tree in members:
            forest, listed = getattr(tree, "_carried", (None, None))
            if listed is None or forest is not tree._forest:
                raise ValueError("estimators_ takes only unpruned trees of quantile forests.")
            parts.append(listed)
        return fitted._replace(leaf_targets=leaf_targets.join(parts))


def _read_quantiles(quantiles: Any) -> np.ndarray:
    wanted = np.asarray(quantiles)
    is_listed = wanted.dtype.kind in "iuf" and wanted.ndim <= 1 and wanted.size
    if not (is_listed and np.all((wanted >= 0) & (wanted <= 1))):
        raise ValueError(
            f"quantiles must be a number from 0 to 1, or a list of them; got {quantiles!r}."
        )
    return wanted.astype(np.float64)


def _only_of_means(what: str) -> str:
    return (
        f"A quantile is not a mean over trees, which {what} needs. mean_forest().{what} gives it "
        "for the mean that the same trees predict."
    )


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class RandomForestQuantileRegressor(QuantileForest[trees.DecisionTreeRegressor]):
    """A random forest that keeps its leaves' training targets, and predicts their quantiles.

    Examples
    --------
    >>> from gputree import RandomForestQuantileRegressor
    >>> X, y = {"wood": ["ash", "oak"] * 30}, [40.0, 80.0, 45.0, 90.0, 50.0, 99.0] * 10
    >>> model = RandomForestQuantileRegressor(50, random_state=0).fit(X, y)
    >>> model.predict({"wood": ["oak"]}, quantiles=[0.05, 0.5, 0.95]).tolist()
    [[80.0, 90.0, 99.0]]
    """

    _tree = trees.DecisionTreeRegressor
    _mean = forests.RandomForestRegressor


@document
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class ExtraTreesQuantileRegressor(QuantileForest[trees.ExtraTreeRegressor]):
    """Trees of random splits that keep their leaves' training targets, and predict their quantiles.

    Examples
    --------
    >>> from gputree import ExtraTreesQuantileRegressor
    >>> X, y = {"wood": ["ash", "oak"] * 30}, [40.0, 80.0, 45.0, 90.0, 50.0, 99.0] * 10
    >>> model = ExtraTreesQuantileRegressor(50, random_state=0).fit(X, y)
    >>> model.predict({"wood": ["oak"]}, quantiles=[0.05, 0.5, 0.95]).tolist()
    [[80.0, 90.0, 99.0]]
    """

    bootstrap: bool = False
    _tree = trees.ExtraTreeRegressor
    _mean = forests.ExtraTreesRegressor
