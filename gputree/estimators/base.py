"""What every estimator shares: the steps of a fit, and the fitted state.

A fit is `_prepare`, `_grow` and `_finish`. Only the last touches the estimator, so a fit that
fails or is interrupted leaves the earlier model whole. `_grow` needs no fitted state, so shares of
the seeds can be grown elsewhere and joined.
"""

import dataclasses
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from gputree.backends import (
    fit_work,
    on_device_of_table,
    thread_count,
)
from gputree.data.containers import is_dataset, open_container
from gputree.data.encoding import encode_table, learn_table, without_own_targets
from gputree.data.levels import Evidence
from gputree.data.schema import Schema
from gputree.data.stand_ins import View, may_flatter
from gputree.data.weights import read_weights
from gputree.estimators import memory
from gputree.estimators import progress as bars
from gputree.estimators.attributes import ModelAttributes
from gputree.estimators.constraints import read_directions
from gputree.estimators.explaining import Explaining
from gputree.estimators.memory import Progress
from gputree.estimators.parameters import check_parameters, make_recipe
from gputree.estimators.running import Running
from gputree.fitted import Fitted
from gputree.growth.recipe import Examples, Recipe, categories_of
from gputree.kernels.backend import Backend
from gputree.model.forest import Forest

if TYPE_CHECKING:
    from gputree.shards.table import ShardedTable

_OF_SOME_FITS = {
    "_views",
    "feature_names_in_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
}

AnyExamples: TypeAlias = "Examples | ShardedTable"
LeftOut: TypeAlias = Callable[[View], AnyExamples]


class Plan(NamedTuple):
    """A fit that has passed every check."""

    examples: AnyExamples
    recipe: Recipe
    seeds: np.ndarray  # of the trees that are still to grow
    schema: Schema
    left_out: LeftOut | None  # makes the examples of an out-of-bag score, if they are others
    earlier: Fitted | None  # what `warm_start` keeps


# scikit-learn reads the parameters off the constructor, which the dataclass writes.
@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class TreeModel(ModelAttributes, Explaining, Running, MultiOutputMixin, BaseEstimator):
    criterion: str = ""
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "auto"
    random_state: Any = None
    max_bins: int | None = 256
    backend: str = "auto"
    n_jobs: int | None = None
    memory_budget: int | None = None
    temp_folder: str | os.PathLike[str] | None = None

    _keeps_targets = False  # whether the model holds something of every row in every tree
    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012
    __metadata_request__predict = {"check_input": UNUSED}  # noqa: RUF012

    @on_device_of_table
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the model. The checks cost next to nothing, so `check_input` is ignored."""
        if isinstance(X, np.memmap) or is_dataset(X):
            from gputree.estimators.batch_fit import fit_batches

            fit_batches(self, X, y, sample_weight)
        else:
            self._fit_whole(X, y, sample_weight)
        if isinstance(name := y if isinstance(y, str) else getattr(y, "name", None), str):
            self._restore(self._fitted._replace(target=name))  # for `gputree evaluate`
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the fall in impurity."""
        from gputree.model.importances import feature_importances

        return feature_importances(self._forest)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `gputree.load` reads without running any of its content."""
        from gputree import model_file

        fitted = self._fitted
        own = (kind for kind in type(self).__mro__ if kind.__module__.startswith("gputree."))
        kind: Any = next(own)  # a user's subclass is saved as the estimator that it extends
        parameters = {name: getattr(self, name) for name in kind._get_param_names()}
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None  # the seeds that it gave are stored
        del parameters["temp_folder"]  # it belongs to one machine
        if callable(parameters.get("oob_score")):
            parameters["oob_score"] = True  # as is the score that it gave
        model_file.write(model_file.Contents(kind.__name__, parameters, fitted), path)

    def to_sklearn(self) -> Any:
        """The same model as a scikit-learn estimator."""
        from gputree.export.to_sklearn import to_sklearn

        return to_sklearn(self)

    def to_onnx(self) -> Any:
        """The same model as an ONNX graph."""
        from gputree.export.to_onnx import to_onnx

        return to_onnx(self)

    def _fit_whole(self, X: Any, y: Any, weights: Any, progress: Progress | None = None) -> Self:
        plan = self._prepare(X, y, weights)
        if not len(plan.seeds):
            return self._finish(plan)
        assert isinstance(plan.examples, Examples)
        return self._finish(plan, *self._grow(plan.examples, plan.recipe, plan.seeds, progress))

    def _prepare(self, X: Any, y: Any, sample_weight: Any = None) -> Plan:
        check_parameters(self)
        earlier = self._kept()
        container = open_container(X)
        weights = read_weights(sample_weight, container.n_rows)
        classes, targets, weights = self._read_targets(y, container.n_rows, weights, earlier)
        if earlier is None:
            known = self.categorical_features, targets, classes, weights
            schema, table = learn_table(container, *known, thread_count(self.n_jobs))
        else:
            schema = earlier.schema
            table = encode_table(container, schema, type(self).__name__)
        n_classes = tuple(map(len, classes))
        examples = Examples(table, categories_of(schema), targets, n_classes, weights, schema.timed)

        def left_out(view: View) -> Examples:
            evidence = Evidence(targets, n_classes, weights)
            viewed = without_own_targets(container, schema, table, evidence, view)
            return examples._replace(table=viewed)

        return self._plan(examples, schema, earlier, left_out)

    def _plan(
        self, examples: AnyExamples, schema: Schema, earlier: Fitted | None, left_out: LeftOut
    ) -> Plan:
        directions = read_directions(self.monotonic_cst, schema, examples.n_outputs)
        if earlier is not None and not earlier.forest.has_directions(directions):
            raise ValueError("warm_start needs the monotonic_cst of the first fit.")
        recipe = self._recipe(examples, earlier)._replace(directions=directions)
        scored = left_out if getattr(self, "oob_score", False) and may_flatter(schema) else None
        return Plan(examples, recipe, self._new_seeds(earlier), schema, scored, earlier)

    def _grow(
        self,
        examples: Examples,
        recipe: Recipe,
        seeds: np.ndarray,
        progress: Progress | None = None,
    ) -> tuple[Forest, str]:
        """The trees of these seeds, pruned, and the name of the backend that grew them."""
        work = fit_work(examples.table, recipe.max_features, len(seeds))
        backend = self._backend(self.backend, work, examples.table.on_device)
        with self._counting_trees(len(seeds), progress) as advance:
            return self._grow_on(backend, examples, recipe, seeds, advance)

    def _grow_on(
        self,
        backend: Backend,
        examples: Examples,
        recipe: Recipe,
        seeds: np.ndarray,
        progress: Progress | None,
    ) -> tuple[Forest, str]:
        with bars.passes(getattr(self, "verbose", 0)) as report:
            allowance = self._allowance(report)
            forest, name = memory.grow(backend, allowance, examples, recipe, seeds, progress)
        return self._pruned(forest), name

    def _counting_trees(
        self, n_trees: int, progress: Progress | None
    ) -> AbstractContextManager[Progress | None]:
        if progress or not getattr(self, "verbose", 0):
            return nullcontext(progress)
        return bars.counting("Growing trees", n_trees)

    def _pruned(self, forest: Forest) -> Forest:
        if not self.ccp_alpha:
            return forest
        from gputree.model.pruning import prune_cost_complexity

        return prune_cost_complexity(forest, self.ccp_alpha)

    def _finish(self, plan: Plan, forest: Forest | None = None, backend: str = "") -> Self:
        """Take on the trees of all the plan's seeds; None if it has no seeds."""
        assert forest is not None
        fitted = Fitted(forest, plan.schema, backend, plan.recipe.max_features, plan.seeds)
        return self._restore(fitted)

    def _restore(self, fitted: Fitted) -> Self:
        """Replace all fitted state with this, in one step."""
        kept = {name: value for name, value in vars(self).items() if name not in _OF_SOME_FITS}
        self.__dict__ = {**kept, "_state": fitted, **self._attributes(fitted)}
        return self

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes = {
            "backend_": fitted.backend,
            "max_features_": fitted.max_features,
            "n_features_in_": fitted.schema.n_features,
            "n_outputs_": fitted.forest.n_outputs,
            "is_categorical_": None,
        }
        if fitted.schema.names is not None:
            attributes["feature_names_in_"] = np.array(fitted.schema.names, object)
        if fitted.schema.categorical:
            mask = attributes["is_categorical_"] = np.zeros(fitted.schema.n_features, bool)
            mask[list(fitted.schema.categorical)] = True
        return attributes

    @property
    def _fitted(self) -> Fitted:
        try:
            return self.__dict__["_state"]
        except KeyError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            ) from None

    @property
    def _forest(self) -> Forest:
        return self._fitted.forest

    @property
    def _schema(self) -> Schema:
        return self._fitted.schema

    @property
    def _seeds(self) -> np.ndarray:
        return self._fitted.seeds

    def _kept(self) -> Fitted | None:
        return None

    def _recipe(self, examples: AnyExamples, earlier: Fitted | None) -> Recipe:
        return make_recipe(self, self.splitter, examples.n_rows, examples.n_features)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_views"}

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
