"""A node's split, packed in two int64s, and the side that a value takes.

The first is the threshold's bits. The second, the link, holds from the lowest bit up: the
distance to the right child (32 bits), whether missing values go left, whether the split is by a
set of groups, and the feature. A leaf's link is 0 and its threshold NaN, so a step stays there.
"""

from typing import Any

from gputree.kernels.floats import float_of
from gputree.kernels.jit.hints import choose
from gputree.kernels.jit.portable import portable
from gputree.kernels.table import LEVEL_SPACING, Array

NAN_BITS = 0x7FF8 << 48
LEAF = (NAN_BITS, 0)
MISSING_LEFT = 1 << 32
BY_SET = 1 << 33


@portable
def make_link(feature: Any, by_set: Any, missing_left: Any) -> Any:
    """A link whose distance is still to be added."""
    return (feature << 34) + by_set * BY_SET + missing_left * MISSING_LEFT


@portable
def right_of(link: Any) -> Any:
    return link & 0xFFFFFFFF


@portable
def feature_of(link: Any) -> Any:
    return link >> 34


@portable
def is_by_set(link: Any) -> Any:
    return (link & BY_SET) != 0


@portable
def sends_missing_left(link: Any) -> Any:
    return (link & MISSING_LEFT) != 0


@portable
def in_set(sets: Array, first: int, group: int) -> bool:
    return (sets[first + (group >> 5)] >> (group & 31)) & 1 != 0


@portable
def step(
    splits: Array, sets: Array, set_words: int, gaps: bool, node: int, link: int, value: float
) -> int:
    """The child of `node` that takes `value`, which can be missing only if `gaps`."""
    left = value <= float_of(splits[2 * node])
    left |= gaps & (value != value) & sends_missing_left(link)
    if set_words > 0 and is_by_set(link):
        group = int(value) & (LEVEL_SPACING - 1) if 0 <= value < 2.0**53 else LEVEL_SPACING
        known = group < 32 * set_words
        left = in_set(sets, node * set_words, group) if known else sends_missing_left(link)
    return node + choose(left, 1, right_of(link))
