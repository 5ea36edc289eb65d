"""Every criterion, and the way that kernels reach one by its number.

A kernel that was handed a function could not be cached. So each call is a chain of tests on the
number, which a profile's constant folds to one call.
"""

import importlib
from collections.abc import Callable
from typing import Any

from gputree.kernels.criteria.criterion import Criterion
from gputree.kernels.jit.portable import portable

_MODULES = (
    "gini",
    "chi_square",
    "squared_error",
    "entropy",
    "misclassification",
    "poisson",
    "absolute_error",
)
REGISTERED: tuple[Criterion, ...] = tuple(
    importlib.import_module(f"{__package__}.{module}").CRITERION for module in _MODULES
)
CRITERIA = {name: criterion for criterion in REGISTERED for name in criterion.names}


def number_of(name: str) -> int:
    return REGISTERED.index(CRITERIA[name])


def names_for(regression: bool) -> tuple[str, ...]:
    return tuple(name for name, one in CRITERIA.items() if one.regression == regression)


def _where(field: str, wanted: Any = None) -> Callable[[int], bool]:
    """Makes `test(number)`: whether that criterion's field is set, or else is the one wanted."""
    values = (getattr(criterion, field) for criterion in REGISTERED)
    mask = sum(bool(value is wanted if wanted else value) << n for n, value in enumerate(values))

    @portable
    def test(number: int) -> bool:
        return mask >> number & 1 != 0

    return test


def _chain(field: str, functions: list[Any]) -> Any:
    first, *others = functions
    if not others:
        return portable(lambda number, arguments: first(*arguments))
    is_first, rest = _where(field, first), _chain(field, others)

    @portable
    def call(number: int, arguments: tuple[Any, ...]) -> float:
        return first(*arguments) if is_first(number) else rest(number, arguments)

    return call


def _dispatch(field: str) -> Callable[[int, tuple[Any, ...]], float]:
    """Makes `call(number, arguments)`, for a criterion that has this function."""
    functions = dict.fromkeys(getattr(criterion, field) for criterion in REGISTERED)
    return _chain(field, [function for function in functions if function])


score = _dispatch("score")
perfect_gain = _dispatch("perfect_gain")
impurity = _dispatch("impurity")
moment = _dispatch("moment")
factor = _dispatch("factor")
has_factor = _where("factor")
is_quadratic = _where("quadratic")
squares_targets = _where("squares_targets")
needs_positive = _where("needs_positive")
scores_loss = _where("scores_loss")
borrows_impurity = _where("borrowed_impurity")
