"""A tree drawn with matplotlib."""

import functools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from gputree.export.boxes import BOX_RULES, WIDTH, Box, Boxes
from gputree.export.captions import Captions, checked_by
from gputree.export.layout import Layout, lay_out

_TINY, _LEGIBLE, _USUAL, _LARGEST = 3.0, 8.0, 10.0, 14.0  # points
_MARGIN, _TITLE, _LARGEST_INCHES = 0.15, 0.4, 50
_PAD, _LINE = 0.3, 1.2  # ems
_HINTING = 1.04  # text on pixels is mostly a little wider than its outline
_NOTE_SIZE = 0.9  # of the boxes' text
# The characters in a line of a split and of a leaf, in the order that they are tried.
_WRAPS = ((WIDTH, WIDTH), (28, 20), (24, 14), (22, 9))


class _Drawing(NamedTuple):
    texts: list[str]
    widths: np.ndarray  # of the texts, in ems
    layout: Layout

    def fontsize_in(self, ax: Any) -> float:
        return float(np.min(ax.get_window_extent().size * 72 / ax.figure.dpi / self.layout.size))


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
    text is as large as fits. Without `ax` or an open figure, it makes one of the tree's size.
    """
    captions = Captions(decision_tree, feature_names, class_names, precision)
    style = label, impurity, node_ids, proportion, fill_colors if filled else None
    boxes = list(Boxes(captions, *style).down_to(max_depth))
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca() if pyplot.get_fignums() else _sized(pyplot.figure(), boxes, fontsize)
    return _draw(ax, boxes, filled, rounded, fontsize)


def tree_figure(decision_tree: Any, max_depth: int) -> Any:
    """In colour, on a figure of its own size that pyplot does not know."""
    from matplotlib.figure import Figure

    captions = Captions(decision_tree, None, None, 3)
    boxes = list(Boxes(captions, "all", True, False, False, None).down_to(max_depth))
    figure = Figure()
    _draw(_sized(figure, boxes, None), boxes, True, True, None)
    return figure


def _sized(figure: Any, boxes: list[Box], fontsize: float | None) -> Any:
    """The axes of a figure that grows until the text has room."""
    needed = _wrapped(boxes, *_WRAPS[1]).layout.size * (fontsize or _USUAL) / 72
    needed += 2 * _MARGIN, _MARGIN + _TITLE
    figure.set_size_inches(np.maximum(figure.get_size_inches(), needed.clip(0, _LARGEST_INCHES)))
    return figure.add_subplot()


def _take_margins(ax: Any) -> None:
    """A figure's only axes, if nobody has placed them, need no room for ticks."""
    from matplotlib.figure import SubplotParams

    usual = attrgetter("left", "bottom", "right", "top")(SubplotParams())
    if ax.figure.axes == [ax] and np.allclose(ax.get_position().extents, usual):
        inches = ax.figure.bbox.size / ax.figure.dpi
        size = np.maximum(1 - (2 * _MARGIN, _MARGIN + _TITLE) / inches, ax.get_position().size)
        ax.set_position([*np.minimum(_MARGIN / inches, usual[:2]), *size])
        ax.set_in_layout(True)


def _outline_width(line: str) -> float:
    """In ems."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    return text_to_path.get_text_width_height_descent(line, FontProperties(size=1), False)[0]


def _wrapped(boxes: list[Box], of_splits: int, of_leaves: int) -> _Drawing:
    width = functools.cache(_outline_width)
    lines = [box.wrapped(of_leaves if box.is_last else of_splits) for box in boxes]
    widths = [max(map(width, [*own, box.edge])) for box, own in zip(boxes, lines, strict=True)]
    sizes = np.c_[widths, [_LINE * len(own) for own in lines]] * (_HINTING, 1)
    return _Drawing(list(map("\n".join, lines)), sizes[:, 0], lay_out(boxes, sizes + 2 * _PAD))


def _fitting(ax: Any, boxes: list[Box], fontsize: float | None) -> _Drawing:
    """The widest lines that leave the text legible, or else those that leave it largest."""
    tried = []
    for widths in _WRAPS:
        tried.append(_wrapped(boxes, *widths))
        if not _TINY / 2 < tried[-1].fontsize_in(ax) < (fontsize or _LEGIBLE):  # or past help
            break
    return max(tried, key=lambda drawing: drawing.fontsize_in(ax))


def _measured_size(ax: Any, drawing: _Drawing) -> float:
    """The largest at which the texts fit as they are drawn, since small letters snap to pixels."""
    from matplotlib.text import Text

    probe = Text(parse_math=False, usetex=False, figure=ax.figure)
    room = (drawing.widths + _PAD) * ax.get_window_extent().width / drawing.layout.size[0]

    def width(text: str, size: float) -> float:
        probe.set(text=text, fontsize=size)
        return probe.get_window_extent().width

    size = min(drawing.fontsize_in(ax), _LARGEST)
    for text, most in zip(drawing.texts, room, strict=True):
        while size > _TINY and width(text, size) > most:
            size *= 0.98
    return max(size, 1)


def _draw(
    ax: Any, boxes: list[Box], filled: bool, rounded: bool, fontsize: float | None
) -> list[Any]:
    from matplotlib.collections import LineCollection

    ax.clear()
    ax.set_axis_off()
    _take_margins(ax)
    texts, _, layout = drawing = _fitting(ax, boxes, fontsize)
    size = fontsize or _measured_size(ax, drawing)
    middle = (layout.top + layout.bottom) / 2

    def point(node: int, y: float) -> np.ndarray:
        return np.array([layout.x[node], layout.size[1] - y]) / layout.size

    # Names are users' text: neither mathtext nor TeX may read them.
    plain = {"parse_math": False, "usetex": False, "ha": "center", "va": "center"}
    plain |= {"xycoords": "axes fraction", "fontsize": size}
    paper, ink = ax.get_facecolor(), ax.spines["left"].get_edgecolor()
    shape = {"boxstyle": f"{'round' if rounded else 'square'},pad={_PAD}", "ec": ink, "lw": 0.8}
    backing = {"boxstyle": "square,pad=0.05", "fc": paper, "ec": "none"}
    noted = plain | {"fontsize": max(_NOTE_SIZE * size, 1), "bbox": backing, "zorder": 3}
    boxed = plain | ({"color": "black"} if filled else {}) | {"zorder": 4}
    nodes, notes, edges, width = [], [], [], functools.cache(_outline_width)
    for box, text in zip(boxes, texts, strict=True):
        own = point(box.node, middle[box.depth])
        frame = shape | {"fc": box.color if filled else paper}
        nodes.append(ax.annotate(text, own, bbox=frame, **boxed))
        if box.parent >= 0:
            # An edge slants only between the levels, so it passes behind no other box.
            start = point(box.parent, layout.bottom[box.depth - 1])
            stop = point(box.node, layout.top[box.depth])
            edges.append([point(box.parent, middle[box.depth - 1]), start, stop, own])
            # Its note keeps to its own side of the parent, clear of its sibling's.
            least = (width(box.edge) + _PAD) / 2 / layout.size[0]
            aside, down = (stop - start) / 2
            note = start + np.array([np.copysign(max(abs(aside), least), aside), down])
            notes.append(ax.annotate(box.edge, note, **noted))
    ax.add_collection(LineCollection(edges, colors=ink, lw=0.8, transform=ax.transAxes), False)
    return [*nodes, *notes]
