"""A tree in Graphviz's DOT language."""

import html
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from sklearn.utils._param_validation import HasMethods

from gputree.export.boxes import BOX_RULES, Boxes
from gputree.export.captions import Captions, checked_by


def _quoted(*lines: str) -> str:
    # Graphviz reads entities and backslash sequences even in a plain string.
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _markup(*lines: str) -> str:
    return "<" + "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines) + ">"


@checked_by(
    {**BOX_RULES, "out_file": [str, os.PathLike, HasMethods("write"), None], "fontname": [str]}
)
def export_graphviz(
    decision_tree: Any,
    out_file: str | os.PathLike[str] | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Sequence[str] | None = None,
    class_names: Sequence[str] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Sequence[Any] | None = None,
) -> str | None:
    """Return a fitted tree as DOT source, or write it to `out_file` (a path or an open file).

    The arguments are scikit-learn's; docs/exporting.md lists them.
    """
    at_most = "≤" if special_characters else "<="
    captions = Captions(decision_tree, feature_names, class_names, precision, at_most)
    boxes = Boxes(captions, label, impurity, node_ids, proportion, fill_colors if filled else None)
    write = _markup if special_characters else _quoted
    style = ", ".join(["filled"] * bool(filled) + ["rounded"] * bool(rounded))
    font = f"fontname={_quoted(fontname)}"
    styled = f'style="{style}", color="black", ' if style else ""
    lines = ["digraph Tree {", f"node [shape=box, {styled}{font}] ;", f"edge [{font}] ;"]
    lines.append("ordering=out ;")  # or dot may draw the "yes" side on the right
    if leaves_parallel:
        lines.append("graph [ranksep=equally, splines=polyline] ;")
    if rotate:
        lines.append("rankdir=LR ;")

    ranks = defaultdict(list)
    for box in boxes.down_to(max_depth):
        fill = f', fillcolor="{box.color}"' if filled else ""
        lines.append(f"{box.node} [label={write(*box.wrapped())}{fill}] ;")
        if box.parent >= 0:
            lines.append(f"{box.parent} -> {box.node} [label={_quoted(f' {box.edge} ')}] ;")
        ranks[-1 if box.is_last else box.depth].append(str(box.node))
    if leaves_parallel:
        lines += [f"{{rank=same ; {'; '.join(nodes)}}} ;" for nodes in ranks.values()]
    source = "\n".join([*lines, "}"])

    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None
