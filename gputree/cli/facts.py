"""What the report and the checks need to know of a column, gathered a batch at a time."""

import re
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.cells import Kind

MOST_WHOLE_CLASSES = 20


class ColumnFacts:
    def __init__(self, name: str, kind: Kind, is_target: bool) -> None:
        self.name, self.kind, self.is_target = name, kind, is_target
        self.n_rows = self.n_missing = 0
        self.levels: set[Any] = set()  # texts; or enough of a target's numbers to tell its task
        self.are_whole, self.is_blurred = True, False

    def add(self, values: pa.Array) -> None:
        self.n_rows += len(values)
        self.n_missing += values.null_count
        if self.kind is Kind.TEXT:
            self.levels.update(values.dictionary.to_pylist())
        elif self.kind is Kind.NUMBER and self.is_target and self.are_whole:
            found = pc.unique(values).to_numpy()
            self.are_whole = bool(np.all(np.isfinite(found) & (found == np.floor(found))))
            self.is_blurred |= found.dtype.kind == "f" and np.abs(found).max(initial=0) >= 2**53
            self.levels.update(found[: MOST_WHOLE_CLASSES + 1].tolist())

    def describe(self) -> str:
        parts, count = ["target: " * self.is_target + self.kind], len(self.levels)
        if self.kind is Kind.TEXT:
            parts.append(f"{count:,} {'category' if count == 1 else 'categories'}")
        if self.n_missing:
            parts.append(f"{self.n_missing:,} missing")
        return ", ".join(parts)

    def doubt(self, is_given: bool) -> str | None:
        """What may surprise the user about a text column."""
        name, levels = repr(self.name), self.levels if self.kind is Kind.TEXT else ()
        if not is_given and 2 * sum(bool(re.match(r"\W?\d", one)) for one in levels) > len(levels):
            example = repr(min(levels)[:60])
            return (
                f"{name} is read as text, such as {example}. If it holds numbers, pass --numeric."
            )
        if len(levels) > max(20, 0.9 * self.n_rows):
            return f"{name} differs in nearly every row. If it is an id, leave it out with --drop."
        spellings: dict[str, str] = {}
        for level in sorted(levels):
            key = unicodedata.normalize("NFKC", level).casefold().strip(" .")
            if spellings.setdefault(key, level) != level:
                return f"In {name}, {spellings[key]!r} and {level!r} are separate categories."
        return None
