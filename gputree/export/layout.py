"""Where a drawn tree's boxes go, given their sizes. Lengths are in ems, and y runs downwards."""

from typing import NamedTuple

import numpy as np

from gputree.export.boxes import Box

_BESIDE, _BELOW = 0.4, 1.9  # between boxes; and between levels, where the edges' notes are


class Layout(NamedTuple):
    size: np.ndarray  # width and height
    x: dict[int, float]  # by node, of its middle
    top: np.ndarray  # by depth
    bottom: np.ndarray


class _Side(NamedTuple):
    """A subtree's outermost x on each level, from the deepest up, less a common shift."""

    levels: list[float]
    shift: float

    def moved(self, by: float) -> "_Side":
        return _Side(self.levels, self.shift + by)


def lay_out(boxes: list[Box], sizes: np.ndarray) -> Layout:
    """`boxes` are in preorder, and `sizes` has the width and height of each."""
    halves, depths = (sizes[:, 0] + _BESIDE) / 2, [box.depth for box in boxes]
    x = _columns(boxes, halves.tolist())
    middles = np.fromiter(x.values(), float)
    west, east = (middles - halves).min(), (middles + halves).max()
    heights = np.zeros(max(depths) + 1)
    np.maximum.at(heights, depths, sizes[:, 1])
    bottom = np.cumsum(heights + _BELOW) - _BELOW + _BESIDE / 2
    size = np.array([east - west, bottom[-1] + _BESIDE / 2])
    return Layout(size, {node: at - west for node, at in x.items()}, bottom - heights, bottom)


def _overlay(near: _Side, far: _Side, parent: float) -> _Side:
    """One side of two siblings and their parent, in place: `far` shows only below `near`."""
    if len(far.levels) > len(near.levels):
        far.levels[-len(near.levels) :] = [x + near.shift - far.shift for x in near.levels]
        near = far
    near.levels.append(parent - near.shift)
    return near


def _columns(boxes: list[Box], halves: list[float]) -> dict[int, float]:
    """Each node's x: a parent is midway between its children.

    Siblings are pushed together until their sides touch, which costs the shorter one's height.
    """
    subtrees: list[tuple[int, _Side, _Side]] = []
    offset = {}  # from the parent
    for box, own in zip(reversed(boxes), reversed(halves), strict=True):
        if box.is_last:
            subtrees.append((box.node, _Side([-own], 0.0), _Side([own], 0.0)))
            continue
        left, left_west, left_east = subtrees.pop()
        right, right_west, right_east = subtrees.pop()
        facing = zip(reversed(left_east.levels), reversed(right_west.levels), strict=False)
        half = (max(a - b for a, b in facing) + left_east.shift - right_west.shift) / 2
        offset[left], offset[right] = -half, half
        west = _overlay(left_west.moved(-half), right_west.moved(half), -own)
        east = _overlay(right_east.moved(half), left_east.moved(-half), own)
        subtrees.append((box.node, west, east))
    x = {0: 0.0}
    for box in boxes[1:]:
        x[box.node] = x[box.parent] + offset[box.node]
    return x
