"""A tree drawn with matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gputree.export.boxes import BOX_RULES, Box, Boxes
from gputree.export.captions import Captions, checked_by

_TRIAL_SIZE, _LARGEST_SIZE = 10.0, 14.0  # points


class _Side(NamedTuple):
    """A subtree's outermost x on each level, from the deepest up, less a common shift."""

    levels: list[float]
    shift: float

    def moved(self, by: float) -> "_Side":
        return _Side(self.levels, self.shift + by)


def _overlay(near: _Side, far: _Side) -> _Side:
    """One side of two siblings and their parent, in place: `far` shows only below `near`."""
    if len(far.levels) > len(near.levels):
        far.levels[-len(near.levels) :] = [x + near.shift - far.shift for x in near.levels]
        near = far
    near.levels.append(-near.shift)
    return near


def _columns(boxes: list[Box]) -> dict[int, float]:
    """Each node's x: a parent is midway between its children, and a level's boxes are 1 apart.

    Siblings are pushed together until their sides touch, which costs the shorter one's height.
    """
    subtrees: list[tuple[int, _Side, _Side]] = []
    offset = {}  # from the parent
    for box in reversed(boxes):
        if box.is_last:
            subtrees.append((box.node, _Side([0.0], 0.0), _Side([0.0], 0.0)))
            continue
        left, left_west, left_east = subtrees.pop()
        right, right_west, right_east = subtrees.pop()
        facing = zip(reversed(left_east.levels), reversed(right_west.levels), strict=False)
        half = (max(a - b for a, b in facing) + left_east.shift - right_west.shift + 1) / 2
        offset[left], offset[right] = -half, half
        west = _overlay(left_west.moved(-half), right_west.moved(half))
        east = _overlay(right_east.moved(half), left_east.moved(-half))
        subtrees.append((box.node, west, east))
    x = {0: 0.0}
    for box in boxes[1:]:
        x[box.node] = x[box.parent] + offset[box.node]
    return x


@checked_by(BOX_RULES)
def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Sequence[Any] | None = None,
) -> list[Any]:
    """Draw a fitted tree on `ax`, and return the annotations: the nodes, then the edges' notes.

    The arguments are scikit-learn's; docs/exporting.md lists them. Without a `fontsize`, the
    text is as large as fits.
    """
    captions = Captions(decision_tree, feature_names, class_names, precision)
    boxes = list(
        Boxes(
            captions, label, impurity, node_ids, proportion, fill_colors if filled else None
        ).down_to(max_depth)
    )
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.clear()
    ax.set_axis_off()
    x = _columns(boxes)
    west = min(x.values())
    grid = np.array([max(x.values()) - west + 1, max(box.depth for box in boxes) + 1])
    place = {b.node: (x[b.node] - west + 0.5, grid[1] - b.depth - 0.5) / grid for b in boxes}

    # Names are users' text: neither mathtext nor TeX may read them.
    plain = {"parse_math": False, "usetex": False, "ha": "center", "va": "center"}
    plain |= {"xycoords": "axes fraction", "fontsize": fontsize or _TRIAL_SIZE}
    paper, ink = ax.get_facecolor(), ax.spines["left"].get_edgecolor()
    shape = "round" if rounded else "square"
    nodes, notes = {}, []
    for box in boxes:
        frame = {"boxstyle": shape, "fc": box.color if filled else paper, "ec": ink}
        text = {"color": "black"} if filled else {}
        nodes[box.node] = ax.annotate(
            "\n".join(box.lines), place[box.node], bbox=frame, zorder=4, **plain, **text
        )
        if box.edge:
            middle = (place[box.node] + place[box.parent]) / 2
            backing = {"boxstyle": "square,pad=0.1", "fc": paper, "ec": "none"}
            notes.append(ax.annotate(box.edge, middle, bbox=backing, zorder=3, **plain))
    if len(boxes) > 1:
        from matplotlib.collections import LineCollection

        edges = [(place[box.parent], place[box.node]) for box in boxes[1:]]
        ax.add_collection(LineCollection(edges, colors=ink, lw=0.8, transform=ax.transAxes), False)

    if fontsize is None:
        largest = np.max([node.get_window_extent().size for node in nodes.values()], axis=0)
        margin = np.array([1.5, 3]) * _TRIAL_SIZE * ax.figure.dpi / 72  # a frame, an edge's note
        fit = np.min(ax.get_window_extent().size / grid / (largest + margin))
        fontsize = min(_TRIAL_SIZE * fit, _LARGEST_SIZE)
    for node in nodes.values():
        node.set_fontsize(max(fontsize, 1))
    for note in notes:
        note.set_fontsize(max(0.85 * fontsize, 1))
    return [*nodes.values(), *notes]
