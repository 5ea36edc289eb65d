"""A tree as indented rules."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from sklearn.utils._param_validation import Interval

from gputree.export.captions import CAPTION_RULES, Captions, checked_by


@checked_by(
    {
        **CAPTION_RULES,
        "spacing": [Interval(Integral, 1, None, closed="left")],
        "decimals": [Interval(Integral, 0, None, closed="left"), None],
    }
)
def export_text(
    decision_tree: Any,
    *,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Return a fitted tree's rules, one a line.

    The arguments are scikit-learn's; docs/exporting.md lists them. If a column had gaps in
    training, the rule that they follow ends in "or missing".
    """
    captions = Captions(decision_tree, feature_names, class_names, decimals, as_text=True)
    tree, depths = captions.tree, captions.tree.compute_node_depths()
    lines = []

    def add(depth: int, text: str) -> None:
        lines.append(f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n")

    for node, parent, depth in captions.walk(max_depth):
        if parent >= 0:
            rule = captions.condition(parent, left=node == parent + 1)
            add(depth - 1, rule + " or missing" * captions.takes_missing(parent, node))
        if captions.is_leaf(node):
            add(depth, _leaf(captions, node, show_weights))
        elif max_depth is not None and depth > max_depth:
            last = node
            while not captions.is_leaf(last):
                last = tree.children_right[last]
            branch = f"truncated branch of depth {depths[node : last + 1].max() - depth}"
            rows = f"{tree.n_node_samples[node]:,} rows"
            add(depth, f"{branch} ({rows}), {_leaf(captions, node, show_weights)}")
    return "".join(lines)


def _leaf(captions: Captions, node: int, show_weights: bool) -> str:
    tree = captions.tree
    if not captions.classes:
        return f"value: [{', '.join(map(captions.number, tree.value[node, :, 0]))}]"
    text = "class: " + ", ".join(captions.winner(node, o) for o in range(tree.n_outputs))
    if not show_weights:
        return text
    weights = (shares * tree.weighted_n_node_samples[node] for shares in captions.shares(node))
    lists = [f"[{', '.join(map(captions.number, row))}]" for row in weights]
    return f"weights: {', '.join(lists)} {text}"
