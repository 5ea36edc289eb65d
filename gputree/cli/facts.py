"""What the report and the checks need to know of a file, gathered a batch at a time."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.cells import Kind

_TOTAL = r"(?i)^(grand )?totals?:?$"


class ColumnFacts:
    def __init__(self, name: str, kind: Kind) -> None:
        self.name, self.kind = name, kind
        self.n_rows = self.n_missing = 0
        self.levels: set[str] = set()

    def add(self, values: pa.Array) -> None:
        self.n_rows += len(values)
        self.n_missing += values.null_count
        if self.kind is Kind.TEXT:
            self.levels.update(values.dictionary.to_pylist())

    def describe(self) -> str:
        parts, count = [self.kind.value], len(self.levels)
        if self.kind is Kind.TEXT:
            parts.append(f"{count:,} {'category' if count == 1 else 'categories'}")
        if self.n_missing:
            parts.append(f"{self.n_missing:,} missing")
        return ", ".join(parts)

    def doubt(self, is_given: bool) -> str | None:
        """What may surprise the user about a text column."""
        name, levels = repr(self.name), self.levels
        if not is_given and 2 * sum(bool(re.match(r"\W?\d", one)) for one in levels) > len(levels):
            return (
                f"{name} is read as text, such as {min(levels)!r}. "
                "If it holds numbers, pass --numeric."
            )
        if len(levels) > max(20, 0.9 * self.n_rows):
            return f"{name} differs in nearly every row. If it is an id, leave it out with --drop."
        spellings: dict[str, str] = {}
        for level in sorted(levels):
            key = unicodedata.normalize("NFKC", level).casefold().strip(" .")
            if spellings.setdefault(key, level) != level:
                return f"In {name}, {spellings[key]!r} and {level!r} are separate categories."
        return None


class WholeNumbers:
    """The distinct values of a numeric target, for as long as they are all whole."""

    def __init__(self) -> None:
        self.are_whole = True
        self._parts: list[np.ndarray] = []

    def add(self, values: pa.Array) -> None:
        if self.are_whole:
            found = pc.unique(values).to_numpy()
            self.are_whole = bool(np.all(np.isfinite(found) & (found == np.floor(found))))
            self._parts.append(found)
            if sum(map(len, self._parts)) > 2 * len(self._parts[0]):
                self._parts = [self.distinct()]

    def distinct(self) -> np.ndarray:
        return pc.unique(pa.chunked_array(self._parts)).to_numpy()


class Unlabelled:
    """The rows that lack a target, among those that the file has."""

    def __init__(self) -> None:
        self.n_rows = self.n_empty = self.n_others = self.first_other = 0

    def add(self, batch: pa.RecordBatch, target: int) -> np.ndarray | None:
        """Returns the mask of the labelled rows, unless that is all of them."""
        start, self.n_rows = self.n_rows, self.n_rows + len(batch)
        if not batch[target].null_count:
            return None
        unlabelled = empty = batch[target].is_null().to_numpy(False)
        for values in batch.columns:
            empty = empty & values.is_null().to_numpy(False)
        others = np.flatnonzero(unlabelled & ~empty)
        if len(others) and not self.n_others:
            self.first_other = start + int(others[0])
        self.n_empty += int(empty.sum())
        self.n_others += len(others)
        return ~unlabelled


class Totals:
    """Watches the first column for a last row that sums the others up."""

    def __init__(self) -> None:
        self._counts, self._last = Counter[str](), None

    def add(self, values: pa.Array) -> None:
        if len(values) and pa.types.is_dictionary(values.type):
            self._last = values[-1].as_py()
            is_total = pc.match_substring_regex(values.dictionary, _TOTAL).take(values.indices)
            self._counts.update(values.filter(is_total).to_pylist())

    def last_row(self) -> str | None:
        return self._last if self._last and self._counts[self._last] == 1 else None
