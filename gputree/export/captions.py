"""The words for a tree's features, rules and classes, shared by every drawing."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils._param_validation import Interval, validate_params

from gputree.data.schema import BOOLEAN, NUMBER
from gputree.data.targets import by_output
from gputree.kernels.criteria.registry import CRITERIA
from gputree.model.view import TreeView

CAPTION_RULES = {
    "max_depth": [Interval(Integral, 0, None, closed="left"), None],
    "feature_names": ["array-like", None],
    "class_names": ["array-like", "boolean", None],
}
_MOST_LEVELS_DRAWN = 12
TIE = "\xa0"  # a space at which a box does not break its line; `printable` lets none through

Function = TypeVar("Function", bound=Callable[..., Any])


def checked_by(rules: dict[str, Any]) -> Callable[[Function], Function]:
    """scikit-learn's check of the arguments, typed so that editors still see the signature."""
    return validate_params(rules, prefer_skip_nested_validation=True)


def printable(name: object) -> str:
    """A name on one line: a line break or other control character is shown as its escape."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))


def _names(argument: str, given: Sequence[Any], needed: int) -> Sequence[Any]:
    names = list(given)
    if len(names) != needed:
        raise ValueError(f"{argument} must contain {needed} elements, got {len(names)}.")
    return names


class Captions:
    def __init__(
        self,
        estimator: Any,
        feature_names: Sequence[str] | None,
        class_names: Sequence[str] | bool | None,
        decimals: int | None,
        at_most: str = "<=",
        as_text: bool = False,
    ) -> None:
        if not hasattr(type(estimator), "_forest") or hasattr(estimator, "n_estimators"):
            raise TypeError(
                f"Expected one gputree tree, not a {type(estimator).__name__}. "
                "For a forest, pass one of its estimators_."
            )
        self.forest, self.schema = estimator._forest, estimator._schema
        self.tree, self.samplings = TreeView(self.forest), estimator._fitted.samplings
        self.decimals, self.at_most, self.as_text = decimals, at_most, as_text
        criterion = self.forest.criterion
        self.impurity_name = CRITERIA[criterion].borrowed_impurity or criterion
        self.features, self.classes = self.schema.names, self.schema.classes
        if feature_names is not None:
            self.features = _names("feature_names", feature_names, self.schema.n_features)
        self.names_classes = bool(self.classes)
        if isinstance(class_names, bool | np.bool_):
            self.names_classes &= bool(class_names)
        elif class_names is not None and len(self.classes) == 1:
            self.classes = (_names("class_names", class_names, len(self.classes[0])),)

    def walk(self, max_depth: int | None) -> Iterator[tuple[int, int, int]]:
        """(node, parent, depth) in preorder, down to one level below `max_depth`."""
        pending = [(0, -1, 0)]
        while pending:
            node, _, depth = visit = pending.pop()
            yield visit
            if not self.is_leaf(node) and (max_depth is None or depth <= max_depth):
                right = int(self.tree.children_right[node])
                pending += [(right, node, depth + 1), (node + 1, node, depth + 1)]

    def is_leaf(self, node: int) -> bool:
        return bool(self.tree.children_right[node] < 0)

    def takes_missing(self, parent: int, child: int) -> bool:
        """Whether that is worth saying: the column had gaps, and the rule is not about them."""
        tree = self.tree
        if tree.feature[parent] not in self.forest.with_gaps or tree.threshold[parent] == math.inf:
            return False
        return bool(tree.missing_go_to_left[parent]) == (child == parent + 1)

    def shares(self, node: int) -> list[np.ndarray]:
        """For each output. `tree.value` would hold every class of every node."""
        return by_output(self.forest.value_at(node), self.classes)

    def winner(self, node: int, output: int) -> str:
        return printable(self.classes[output][self._winners[node, output]])

    @cached_property
    def _winners(self) -> np.ndarray:
        return self.forest.answers.winners(self.forest.splits, self.forest.n_classes)

    def number(self, value: float) -> str:
        value, decimals = float(value), self.decimals
        if decimals is None or not math.isfinite(value):
            return repr(value)
        # Fixed decimals would show a tiny number as zero, and a huge one with hundreds of digits.
        if abs(value) >= 1e16 or (value and not round(value, max(decimals, 3))):
            return f"{value:.{decimals}e}"
        return f"{value:.{decimals}f}" if self.as_text else repr(round(value, decimals))

    def condition(self, node: int, left: bool) -> str:
        """Which values take one side of a split."""
        feature, threshold = int(self.tree.feature[node]), self.tree.threshold[node]
        default = f"feature_{feature}" if self.as_text else f"x[{feature}]"
        name = default if self.features is None else printable(self.features[feature])
        column = self.schema.column(feature)
        if self.tree.is_categorical[node]:
            sent_left = self.forest.sets[node]
            return self._membership(name, column.levels_in(sent_left if left else ~sent_left))
        if threshold == math.inf:
            return f"{name} is {'present' if left else 'missing'}"
        is_number = column.kind in (NUMBER, BOOLEAN)
        limit = self.number(threshold) if is_number else printable(column.show(threshold))
        return f"{name} " + self._tied(f"{self.at_most if left else '> '} {limit}")

    def _tied(self, words: str) -> str:
        return words if self.as_text else words.replace(" ", TIE)

    def _membership(self, name: str, levels: list[Any]) -> str:
        shown = levels if self.as_text else levels[:_MOST_LEVELS_DRAWN]
        items = [printable(level) for level in shown]
        # Quotes tell a level with a comma from two levels.
        items = [repr(item) if not item or set(item) & set(",{}") else item for item in items]
        if len(shown) < len(levels):
            items.append(f"and {len(levels) - len(shown):,} more")
        return f"{name} in {{{', '.join(map(self._tied, items))}}}"
