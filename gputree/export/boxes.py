"""The boxes of a drawn tree: their lines, colours and edges, for Graphviz and matplotlib alike."""

import colorsys
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from gputree.export.captions import CAPTION_RULES, Captions

BOX_RULES = {
    **CAPTION_RULES,
    "label": [StrOptions({"all", "root", "none"})],
    "precision": [Interval(Integral, 0, None, closed="left"), None],
    "fill_colors": ["array-like", None],
}
_CUT_COLOR = "#c0c0c0"


class Box(NamedTuple):
    node: int
    parent: int  # -1 at the root
    depth: int
    is_last: bool  # a leaf, or a subtree that is not drawn
    lines: list[str]
    color: str
    edge: str  # the note on the edge from the parent


def _palette(n_colors: int, chosen: Sequence[Any] | None) -> np.ndarray:
    if chosen is None:
        hues = (0.07 + np.arange(n_colors) / n_colors) % 1
        return np.array([colorsys.hsv_to_rgb(hue, 0.55, 0.95) for hue in hues])
    if len(chosen) != n_colors:
        raise ValueError(f"fill_colors has {len(chosen)} colors, but this tree needs {n_colors}.")
    from matplotlib.colors import to_rgb

    return np.array([to_rgb(color) for color in chosen])


class Boxes:
    def __init__(
        self,
        captions: Captions,
        label: str,
        impurity: bool,
        node_ids: bool,
        proportion: bool,
        fill_colors: Sequence[Any] | None,
    ) -> None:
        self.captions, self.tree = captions, captions.tree
        self.label, self.impurity = label, impurity
        self.node_ids, self.proportion = node_ids, proportion
        self.palette = _palette(self.tree.n_classes[0], fill_colors)
        # Without classes to mix, colour shows the mean of one output or the purity of several.
        shade = self.tree.value[:, 0, 0] if captions.forest.width == 1 else -self.tree.impurity
        shade = np.nan_to_num(shade) / 2
        self.shade = (shade - shade.min()) / (np.ptp(shade) or 1)

    def down_to(self, max_depth: int | None) -> Iterator[Box]:
        """In preorder; a node below `max_depth` stands for its whole subtree."""
        for node, parent, depth in self.captions.walk(max_depth):
            notes = []
            if parent == 0:
                notes.append(str(node == 1))
            if parent >= 0 and self.captions.takes_missing(parent, node):
                notes.append("missing")
            edge = ", ".join(notes)
            if max_depth is not None and depth > max_depth:
                yield Box(node, parent, depth, True, ["(...)"], _CUT_COLOR, edge)
            else:
                is_leaf = self.captions.is_leaf(node)
                yield Box(node, parent, depth, is_leaf, self._lines(node), self._color(node), edge)

    def _lines(self, node: int) -> list[str]:
        tree, captions = self.tree, self.captions
        titled = self.label == "all" or (self.label == "root" and node == 0)
        lines = [f"{'node ' * titled}#{node}"] if self.node_ids else []
        if not captions.is_leaf(node):
            lines += captions.condition(node, left=True)

        def add(title: str, text: object) -> None:
            lines.extend(f"{f'{title} = ' * titled}{text}".split("\n"))

        if self.impurity:
            add(captions.impurity_name, captions.number(tree.impurity[node]))
        rows = tree.n_node_samples
        add("samples", f"{rows[node] / rows[0]:.1%}" if self.proportion else rows[node])
        add("value", self._value(node))
        if captions.names_classes and tree.n_outputs == 1:
            add("class", captions.winner(node, 0))
        return lines

    def _value(self, node: int) -> str:
        captions = self.captions
        if not captions.classes:
            cells = [captions.number(mean) for mean in self.tree.value[node, :, 0]]
            return cells[0] if len(cells) == 1 else _bracket(cells)
        outputs = []
        for values in captions.shares(node):
            if self.proportion:
                outputs.append(_bracket([captions.number(share) for share in values]))
            else:
                weights = values * self.tree.weighted_n_node_samples[node]
                outputs.append(_bracket([captions.number(w).removesuffix(".0") for w in weights]))
        return outputs[0] if len(outputs) == 1 else "[" + "\n".join(outputs) + "]"

    def _color(self, node: int) -> str:
        hue, strength = self.palette[0], self.shade[node]
        if self.tree.n_outputs == 1 and len(self.palette) > 1:
            (shares,) = self.captions.shares(node)
            second, first = np.sort(shares)[-2:]
            hue, strength = self.palette[shares.argmax()], (first - second) / (1 - second)
        return "#" + bytes(round(255 * (1 - strength * (1 - part))) for part in hue).hex()


def _bracket(cells: list[str]) -> str:
    rows = [", ".join(cells[start : start + 10]) for start in range(0, len(cells), 10)]
    return "[" + ",\n".join(rows) + "]"
