"""What a forest adds to a tree: bootstraps, warm starts, out-of-bag scores and its members."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

import numpy as np

from gputree.alerts import warn
from gputree.data.stand_ins import unflattered
from gputree.estimators import memory
from gputree.estimators.attributes import ForestAttributes
from gputree.estimators.base import AnyExamples, Plan, TreeModel
from gputree.estimators.parameters import is_whole
from gputree.estimators.seeds import draw_seeds
from gputree.fitted import Fitted, Sampling
from gputree.growth.recipe import Examples, Recipe
from gputree.growth.sampling import drawn_rows
from gputree.kernels.criteria.registry import CRITERIA
from gputree.kernels.table import MAX_ROWS, Array
from gputree.model.forest import Forest, join
from gputree.model.prediction import check_room_for_values

Tree = TypeVar("Tree", bound=TreeModel)


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class Ensemble(ForestAttributes, TreeModel, Generic[Tree]):
    n_estimators: int = dataclasses.field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    verbose: int = 0

    @property
    def estimators_(self) -> tuple[Tree, ...]:
        """Each tree as a fitted estimator, on the forest's own memory. Assign some to keep them."""
        if "_views" not in vars(self):
            self._views = tuple(self._members())
        return self._views

    @estimators_.setter
    def estimators_(self, trees: Iterable[Tree]) -> None:
        trees = list(trees)
        fitted, members = self._fitted, [tree._fitted for tree in trees]
        if not members or not all(_compatible(member, fitted) for member in members):
            raise ValueError(
                "estimators_ takes one or more trees with the forest's columns, levels, classes, "
                "criterion and monotonic_cst."
            )
        self._restore(
            self._with_members(fitted, trees)._replace(
                forest=join([member.forest for member in members]),
                seeds=np.concatenate([member.seeds for member in members]),
                samplings=_merged(run for member in members for run in member.samplings),
                oob_score=None,
                oob_values=None,
            )
        )

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, with repeats."""
        return [
            np.arange(run.n_rows, dtype=np.int32)
            if run.draws is None
            else drawn_rows(seed, run.n_rows, run.draws, run.weights)
            for seed, run in self._seeds_and_samplings()
        ]

    @property
    def estimator(self) -> Tree:
        """An unfitted tree of the forest's kind, with its own defaults."""
        return self._tree()

    @property
    def estimator_(self) -> Tree:
        """An unfitted tree with the forest's parameters."""
        self._fitted  # noqa: B018
        names = self._tree.__dataclass_fields__.keys() - {"splitter", "class_weight"}
        return self._tree(**{name: getattr(self, name) for name in names})

    def apply(self, X: Any) -> Array:
        """(rows, trees): the number of each row's leaf in each tree."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse (rows, nodes) matrix of the nodes passed, and where each tree's nodes start."""
        return self._paths(X), self._forest.offsets.copy()

    def __len__(self) -> int:
        return self._forest.n_trees

    def __bool__(self) -> bool:
        return True  # or `model or default` would ask an unfitted forest for its length

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Tree]:
        return iter(self.estimators_)

    @property
    def splitter(self) -> str:
        return self._tree.splitter

    def _seeds_and_samplings(self) -> Iterator[tuple[int, Sampling]]:
        runs = (run for run in self._fitted.samplings for _ in range(run.n_trees))
        return zip(self._seeds.tolist(), runs, strict=True)

    def _members(self) -> Iterator[Tree]:
        fitted, template = self._fitted, self.estimator_
        for k, (seed, run) in enumerate(self._seeds_and_samplings()):
            forest, seeds = fitted.forest.trees(k, k + 1), fitted.seeds[k : k + 1]
            own = Fitted(forest, *fitted[1:4], seeds, (run._replace(n_trees=1),))
            yield dataclasses.replace(template, random_state=seed)._restore(own)

    def _with_members(self, fitted: Fitted, members: Iterable[Tree]) -> Fitted:
        """With whatever else a forest keeps of trees that are assigned to it."""
        return fitted

    def _with_new_trees(self, fitted: Fitted, plan: Plan, grown: Forest) -> Fitted:
        """With whatever else a forest keeps of the trees that it has just grown."""
        return fitted

    def _kept(self) -> Fitted | None:
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            name = "oob_score" if self.oob_score else "max_samples"
            raise ValueError(f"{name} needs bootstrap=True.")
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        if self.n_estimators < len(self):
            raise ValueError(
                f"n_estimators={self.n_estimators} is below the {len(self)} trees that "
                "warm_start=True keeps."
            )
        return self._fitted

    def _recipe(self, examples: AnyExamples, earlier: Fitted | None) -> Recipe:
        recipe = super()._recipe(examples, earlier)
        if self.bootstrap:
            balance = getattr(self, "class_weight", None) == "balanced_subsample"
            recipe = recipe._replace(draws=self._count_draws(examples), balance_draws=balance)
        if self.oob_score:
            width = sum(examples.n_classes) or examples.n_outputs
            check_room_for_values(examples.n_rows, width, "Set oob_score=False.")
        if earlier is None:
            return recipe
        if CRITERIA[recipe.criterion] != CRITERIA[earlier.forest.criterion]:
            raise ValueError(f"warm_start needs the first criterion, {earlier.forest.criterion!r}.")
        if self.oob_score and len(_merged([*earlier.samplings, _sampling(examples, recipe)])) > 1:
            raise ValueError(
                "oob_score with warm_start needs the same rows, weights and max_samples in every "
                "fit, to know which rows the earlier trees left out."
            )
        return recipe

    def _count_draws(self, examples: AnyExamples) -> int:
        n_rows, draws = examples.n_rows, self.max_samples
        if draws is None:
            return n_rows
        if not is_whole(draws):
            total = examples.total_weight
            draws = max(1, draws * total)
            if draws < max(10, n_rows ** (1 / 3)):
                warn(
                    f"max_samples={self.max_samples} of a total weight of {total:g} is only "
                    f"{int(draws)} draw(s) a tree. Pass the number of draws as an int.",
                )
        if draws > MAX_ROWS:
            raise ValueError(f"max_samples asks for {draws:,.0f} draws; the limit is {MAX_ROWS:,}.")
        return int(draws)

    def _new_seeds(self, earlier: Fitted | None) -> np.ndarray:
        grown = 0 if earlier is None else earlier.forest.n_trees
        if grown == self.n_estimators:
            warn("warm_start grows no new trees until n_estimators rises.")
        return draw_seeds(self.random_state, grown, self.n_estimators)

    def _finish(self, plan: Plan, forest: Forest | None = None, backend: str = "") -> Self:
        fitted = earlier = plan.earlier
        if forest is not None:
            run = _sampling(plan.examples, plan.recipe)._replace(n_trees=forest.n_trees)
            if run.weights is not None:
                run = run._replace(weights=run.weights.copy())  # they may be the user's array
            whole, seeds, runs = forest, plan.seeds, _merged([run])
            if earlier is not None:
                whole, seeds = join([earlier.forest, forest]), np.append(earlier.seeds, seeds)
                runs = _merged([*earlier.samplings, run])
            fitted = Fitted(whole, plan.schema, backend, plan.recipe.max_features, seeds, runs)
            fitted = self._with_new_trees(fitted, plan, forest)
        assert fitted is not None
        return self._restore(self._with_out_of_bag(fitted, plan) if self.oob_score else fitted)

    def _with_out_of_bag(self, fitted: Fitted, plan: Plan) -> Fitted:
        targets, left_out = plan.examples.targets, plan.left_out
        if left_out:
            values, votes = unflattered(
                lambda view: self._out_of_bag(fitted, left_out(view)), targets, plan.schema
            )
        else:
            values, votes = self._out_of_bag(fitted, plan.examples)
        voted: Any = slice(None)
        if not votes.all():
            voted = votes > 0
            warn(
                f"Some inputs do not have OOB scores: every tree drew {np.sum(~voted):,} of the "
                "rows, so oob_score_ leaves them out. Use more trees.",
            )
        metric = self.oob_score if callable(self.oob_score) else None
        if not votes.any():
            voted, metric = slice(None), lambda *_: np.nan
        score, values = self._score_out_of_bag(values, voted, targets, plan.schema.classes, metric)
        return fitted._replace(oob_score=score, oob_values=values)

    def _out_of_bag(self, fitted: Fitted, examples: AnyExamples) -> tuple[np.ndarray, np.ndarray]:
        forest, draws = fitted.forest, fitted.samplings[0].draws
        assert draws is not None
        if not isinstance(examples, Examples):
            from gputree.shards.growth import out_of_bag

            return out_of_bag(examples, forest, fitted.seeds, draws)
        backend = self._predicting_backend(examples.table, forest.n_trees)
        return memory.out_of_bag(backend, self._allowance(), examples, forest, fitted.seeds, draws)

    def _attributes(self, fitted: Fitted) -> dict[str, Any]:
        attributes = super()._attributes(fitted)
        if fitted.oob_values is not None:
            attributes |= {"oob_score_": fitted.oob_score, self._oob_attribute: fitted.oob_values}
        return attributes


def _sampling(examples: AnyExamples, recipe: Recipe) -> Sampling:
    weights = None if recipe.draws is None else examples.weights
    return Sampling(0, examples.n_rows, recipe.draws, weights)


def _merged(runs: Iterable[Sampling]) -> tuple[Sampling, ...]:
    """Neighbours that drew alike become one run, which keeps one copy of the weights."""
    merged: list[Sampling] = []
    for run in runs:
        if merged and merged[-1][1:3] == run[1:3] and _same(merged[-1].weights, run.weights):
            run = run._replace(n_trees=merged.pop().n_trees + run.n_trees)
        merged.append(run)
    return tuple(merged)


def _same(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def _compatible(tree: Fitted, forest: Fitted) -> bool:
    """Whether the tree is some forest's member, and reads and answers as this forest does."""
    shapes = [(CRITERIA[f.forest.criterion], f.forest.n_outputs) for f in (tree, forest)]
    if shapes[0] != shapes[1] or not tree.samplings:
        return False
    if not tree.forest.has_directions(forest.forest.directions):
        return False
    return tree.schema is forest.schema or tree.schema.matches(forest.schema)
