"""An estimator's docstring, completed from the one description of each parameter and attribute."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import TypeVar

from gputree.estimators.parameters import PARAMETERS

Estimator = TypeVar("Estimator", bound=type)
_EXAMPLES = "Examples\n--------"


def document(estimator: Estimator) -> Estimator:
    """Put Parameters and Attributes between a class's summary and its Examples."""
    summary, heading, examples = inspect.cleandoc(estimator.__doc__ or "").partition(_EXAMPLES)
    parameters = _section("Parameters", _parameters(estimator))
    meanings = dict(_attributes(estimator))  # an override with no docstring withdraws one
    attributes = _section("Attributes", (pair for pair in meanings.items() if pair[1]))
    estimator.__doc__ = summary + parameters + attributes + heading + examples
    return estimator


def _section(title: str, entries: Iterator[tuple[str, str]]) -> str:
    wrap = textwrap.TextWrapper(88, initial_indent="    ", subsequent_indent="    ").fill
    body = "".join(f"{heading}\n{wrap(meaning)}\n\n" for heading, meaning in entries)
    return f"{title}\n{'-' * len(title)}\n{body}"


def _parameters(estimator: type) -> Iterator[tuple[str, str]]:
    fields = vars(estimator)["__dataclass_fields__"]
    for name, parameter in PARAMETERS.items():
        if name in fields:
            heading = f"{name} : {parameter.values}, default={fields[name].default!r}"
            yield heading, parameter.meaning


def _attributes(estimator: type) -> Iterator[tuple[str, str]]:
    """Those that `attributes` declares, and the properties that are named like them."""
    for base in reversed(estimator.__mro__):
        if not base.__module__.startswith("gputree."):
            continue
        for name, annotation in inspect.get_annotations(base).items():
            if name.endswith("_"):
                yield name, annotation.__metadata__[0]
        for name, member in vars(base).items():
            if name.endswith("_") and isinstance(member, property):
                yield name, member.__doc__ or ""
