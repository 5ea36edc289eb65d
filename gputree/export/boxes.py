"""The boxes of a drawn tree: their lines, colours and edges, for Graphviz and matplotlib alike."""

import colorsys
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from gputree.export.captions import CAPTION_RULES, TIE, Captions, printable

BOX_RULES = {
    **CAPTION_RULES,
    "label": [StrOptions({"all", "root", "none"})],
    "precision": [Interval(Integral, 0, None, closed="left"), None],
    "fill_colors": ["array-like", None],
}
WIDTH = 36  # characters in a line, at most
_MOST_CLASSES, _NAMED_CLASSES = 12, 3  # past the first, a box names the heaviest and sums the rest
_WORD = re.compile(r"[^ _]+[ _]*|[ _]+")


class Box(NamedTuple):
    node: int
    parent: int  # -1 at the root
    depth: int
    is_last: bool  # a leaf, or a subtree that is not drawn
    lines: list[str]
    color: str
    edge: str  # the note on the edge from the parent

    def wrapped(self, width: int = WIDTH) -> list[str]:
        return [part.replace(TIE, " ") for line in self.lines for part in _wrap(line, width)]


def _wrap(line: str, width: int) -> list[str]:
    """Break after spaces and underscores, and within a word only if it is longer than `WIDTH`."""
    parts = [""]
    for word in _WORD.findall(line):
        for start in range(0, len(word), WIDTH):
            piece = word[start : start + WIDTH]
            if parts[-1] and len(parts[-1] + piece.rstrip(" ")) > width:
                parts.append("")
            parts[-1] += piece
    return [part.rstrip(" ") for part in parts]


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
        captions = self.captions
        for node, parent, depth in captions.walk(max_depth):
            is_cut = max_depth is not None and depth > max_depth and not captions.is_leaf(node)
            edge = "" if parent < 0 else "yes" if node == parent + 1 else "no"
            edge += " or missing" * (parent >= 0 and captions.takes_missing(parent, node))
            is_last, lines = is_cut or captions.is_leaf(node), self._lines(node, is_cut)
            yield Box(node, parent, depth, is_last, lines, self._color(node), edge)

    def _lines(self, node: int, is_cut: bool) -> list[str]:
        tree, captions = self.tree, self.captions
        titled = self.label == "all" or (self.label == "root" and node == 0)
        has_class = captions.names_classes and tree.n_outputs == 1
        lines = [f"{'node ' * titled}#{node}"] if self.node_ids else []
        if not captions.is_leaf(node):
            lines.append("(...)" if is_cut else captions.condition(node, left=True))

        def add(title: str, text: object) -> None:
            lines.extend(f"{f'{title}{TIE}= ' * titled}{text}".split("\n"))

        if self.impurity and not is_cut:
            add(captions.impurity_name, captions.number(tree.impurity[node]))
        rows = tree.n_node_samples
        add("samples", f"{rows[node] / rows[0]:.1%}" if self.proportion else rows[node])
        if not (is_cut and has_class):
            if self._total_name:
                add(self._total_name, self._count(tree.weighted_n_node_samples[node]))
            add("value", self._value(node))
        if has_class:
            add("class", captions.winner(node, 0))
        return lines

    @cached_property
    def _total_name(self) -> str | None:
        """Of what a classifier's `value` adds up to, where that is not `samples`."""
        rows, weights = self.tree.n_node_samples, self.tree.weighted_n_node_samples
        if not self.captions.classes or self.proportion or np.array_equal(rows, weights):
            return None
        is_drawn = any(run.draws for run in self.captions.samplings)
        return "draws" if is_drawn and not (weights % 1).any() else "weight"

    def _count(self, weight: float) -> str:
        return self.captions.number(weight).removesuffix(".0")

    def _value(self, node: int) -> str:
        captions = self.captions
        if not captions.classes:
            cells = [captions.number(mean) for mean in self.tree.value[node, :, 0]]
            return cells[0] if len(cells) == 1 else f"[{', '.join(cells)}]"
        total = 1.0 if self.proportion else self.tree.weighted_n_node_samples[node]
        outputs = [
            self._by_class(shares * total, labels)
            for shares, labels in zip(captions.shares(node), captions.classes, strict=True)
        ]
        return outputs[0] if len(outputs) == 1 else "[" + "\n".join(outputs) + "]"

    def _by_class(self, values: np.ndarray, labels: Sequence[Any]) -> str:
        show = self.captions.number if self.proportion else self._count
        if len(values) <= _MOST_CLASSES:
            return f"[{', '.join(map(show, values))}]"
        held = np.argsort(-values, kind="stable")[: np.count_nonzero(values)]
        named, rest = np.split(held, [_NAMED_CLASSES + (len(held) == _NAMED_CLASSES + 1)])
        cells = [f"{printable(labels[k])}:{TIE}{show(values[k])}" for k in named]
        if len(rest):
            cells.append(f"{len(rest):,}{TIE}others:{TIE}{show(values[rest].sum())}")
        return f"{{{', '.join(cells)}}}"

    def _color(self, node: int) -> str:
        hue, strength = self.palette[0], self.shade[node]
        if self.tree.n_outputs == 1 and len(self.palette) > 1:
            (shares,) = self.captions.shares(node)
            second, first = np.sort(shares)[-2:]
            hue, strength = self.palette[shares.argmax()], (first - second) / (1 - second)
        return "#" + bytes(round(255 * (1 - strength * (1 - part))) for part in hue).hex()
