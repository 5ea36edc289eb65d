"""What a file must satisfy. Its checksum finds damage, but anyone can compute a new one."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

UNSIGNED = ("uint8", "uint16", "uint32")
_TIME_UNIT = r"(\[([1-9]\d{0,8})?([YMWDhms]|[munpfa]s)\])?"
_PLAIN_DTYPE = re.compile(rf"T|[<>|]([biuf]\d\d?|[USV]\d+|O|[mM]8{_TIME_UNIT})")
_MOST_COLLISIONS = 10**7


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_layout(
    stored: Mapping[str, np.ndarray], layout: Mapping[str, tuple[int, Collection[str]]]
) -> None:
    """`layout` has each array's dimensions, and the types that it may have."""
    for name, (ndim, types) in layout.items():
        array = stored[name]
        require(array.ndim == ndim and array.dtype.name in types, f"{name} has the wrong type")


def is_count(value: Any, least: int, most: int) -> bool:
    return type(value) is int and least <= value <= most


def read_dtype(text: str) -> np.dtype:
    """One of the dtypes that `save` writes. NumPy would also parse nested ones of any size."""
    require(_PLAIN_DTYPE.fullmatch(text), f"{text[:40]!r} is not a dtype of labels")
    return np.dtype(text)


def check_hashes(values: Collection[Any]) -> None:
    """Numbers can be chosen to share a hash, and a dict of those takes quadratic time."""
    counts = Counter(hash(value) for value in values if type(value) not in (str, list))
    collisions = sum(count * (count - 1) for count in counts.values())
    require(collisions <= _MOST_COLLISIONS + len(values), "too many of its values share a hash")
