"""What kind of values a column holds, and its cells as that kind.

A cell that is not of its column's kind is an error: it never turns into a gap, and never turns
its column into text.
"""

import enum
import re
from collections.abc import Callable, Collection, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.bad_cells import BadCells, Shape, settled
from gputree.cli.notation import literal
from gputree.cli.source import BAD_CELL, BadCell, FileColumn, Source
from gputree.data.spelling import spelled_kind


class Kind(enum.StrEnum):
    NUMBER = "number"
    BOOLEAN = "true or false"
    DATE = "date"
    TEXT = "text"
    BLANK = "empty"
    STORED = "as stored"


_STORED_KINDS = {
    r"u?(tiny|small|big|huge)int|u?integer|float|double|decimal": Kind.NUMBER,
    r"boolean": Kind.BOOLEAN,
    r"date|timestamp.*": Kind.DATE,
    r"varchar|enum|uuid|time": Kind.TEXT,
    r'"?null"?': Kind.BLANK,
}
_TOTAL = r"(?i)^ *(grand )?totals?:? *$"
_SQL_TYPES = {Kind.NUMBER: "DOUBLE", Kind.BOOLEAN: "BOOLEAN", Kind.DATE: "TIMESTAMP"}


def stored_kinds(columns: Sequence[FileColumn]) -> dict[FileColumn, Kind]:
    rules = _STORED_KINDS.items()
    kinds = {c: kind for c in columns for pattern, kind in rules if re.fullmatch(pattern, c.stored)}
    if others := [f"{c.name!r} ({c.stored})" for c in columns if c not in kinds]:
        raise ValueError(f"A tree cannot split {', '.join(others)}. Leave each out with --drop.")
    return kinds


def infer_kinds(
    source: Source, columns: Sequence[FileColumn], n_rows: int | None = None
) -> dict[FileColumn, Kind]:
    """The kinds of a CSV's columns, from its first `n_rows` or from all of them."""
    if not columns:
        return {}
    notation, kinds = source.notation, dict.fromkeys(columns, Kind.BLANK)
    # The rule knows only the plain notations, so it gets those for what the options let us read.
    query = f"""
        SELECT place, list(n), list(CASE
            WHEN {notation.date("cell")} IS NOT NULL THEN '1970-01-01'
            WHEN {notation.number("cell")} IS NOT NULL THEN {notation.plain_digits("cell")}
            ELSE cell END)
        FROM (
            SELECT place, trim(raw) AS cell, count(*) AS n
            FROM ({_cell_by_cell(columns, f"(FROM rows LIMIT {n_rows or 'ALL'})")}) GROUP BY ALL
        )
        WHERE NOT {notation.is_missing("cell")} GROUP BY place
    """
    for batch in source.batches(query, 1):  # a column at a time
        for place, counts, texts in zip(*batch.columns, strict=True):
            kind = spelled_kind(texts.values.to_numpy(False), counts.values.to_numpy(), missing=())
            kinds[columns[place.as_py()]] = Kind[kind.upper()]
    return kinds


class Selection:
    """Columns of the files, each converted to a kind.

    Training gives `guessed`, the columns whose kind came from their first rows. There a cell such
    as 007 is bad.
    """

    def __init__(
        self,
        source: Source,
        kinds: Sequence[tuple[FileColumn, Kind]],
        guessed: Collection[FileColumn] | None = None,
    ) -> None:
        self.source, self.kinds, self.guessed = source, kinds, guessed
        self.ends_with_totals = False  # known once every batch is read
        # A parse is slow to plan, so the columns that are alike share one.
        self._alike: dict[tuple[Kind, bool], list[FileColumn]] = {}
        self._cells = []
        for column, kind in kinds:
            if column.stored == "varchar" and kind in _SQL_TYPES:
                is_guessed = column in (guessed or ())
                (alike := self._alike.setdefault((kind, is_guessed), [])).append(column)
                self._cells.append(f"{kind.name}_{is_guessed}_list[{len(alike)}]")
            else:
                self._cells.append(_cast(column, kind))

    def batches(self, n_rows: int) -> Iterator[pa.RecordBatch]:
        """At least one batch, in the files' order, with a column for each of `kinds`."""
        cells = "".join(f"{cell} v{place}, " for place, cell in enumerate(self._cells))
        cells += f"regexp_matches(c0, '{_TOTAL}')" if self.source.is_csv else "false"
        done = n_totals = 0
        while True:
            lists = "".join(
                f", list_transform([{', '.join(c.sql for c in columns)}], lambda raw: "
                f"{self._parsed(kind, no_code, BAD_CELL)}) {kind.name}_{no_code}_list"
                for (kind, no_code), columns in self._alike.items()
            )
            query = f"SELECT {cells} AS is_total FROM (SELECT *{lists} FROM rows)"
            try:
                for batch in self.source.batches(query, n_rows, done):
                    yield batch.drop_columns("is_total")
                    done, marks = done + len(batch), batch["is_total"].drop_null()
                    n_totals += marks.true_count
                    if len(marks):  # where it is common, Total is a category
                        is_rare = n_totals <= len(self.source.files)
                        self.ends_with_totals = is_rare and marks[-1].as_py()
                return
            except BadCell:
                shapes = self._shapes()
                notation = settled(self.source, shapes, is_training=self.guessed is not None)
                if notation == self.source.notation:
                    raise BadCells(self.source, shapes) from None
                self.source.notation = notation

    def _parsed(self, kind: Kind, no_code: bool, otherwise: str) -> str:
        notation = self.source.notation
        gap = f"CASE WHEN NOT {notation.is_missing('raw')} THEN {otherwise} END"
        if kind is not Kind.NUMBER:
            parse = notation.date if kind is Kind.DATE else notation.boolean
            return f"coalesce({parse('raw')}, {gap})"
        number = notation.number("raw")
        value = f"coalesce({number}, {notation.boolean('raw')}::DOUBLE, {gap})"
        for marker in notation.missing:
            if re.fullmatch(r"[-+]?([\d.]+|inf)", marker):  # so that -999 also covers -999.0
                value = f"if({number} = TRY_CAST({literal(marker)} AS DOUBLE), NULL, {value})"
        code = "raw >= '00' AND raw < '0:' OR contains(raw, '_')"  # every code passes this test
        return f"if({code}, {gap}, {value})" if no_code else value

    def _shapes(self) -> dict[FileColumn, list[Shape]]:
        """Of every column that has bad cells, in the order of the columns and of the rows."""
        found: dict[FileColumn, list[Shape]] = {}
        for (kind, no_code), columns in self._alike.items():
            # A bad cell is the only one whose value depends on what stands in for bad cells.
            other = "TIMESTAMP 'epoch'" if kind is Kind.DATE else f"0::{_SQL_TYPES[kind]}"
            either = " IS DISTINCT FROM ".join(
                self._parsed(kind, no_code, v) for v in (other, "NULL")
            )
            shape = "left(raw, 10)" if kind is Kind.DATE else r"regexp_replace(raw, '\d', '9', 'g')"
            query = f"""
                SELECT place, count(*), min(row) AS first, if(is_bad, arg_min(raw, row), NULL)
                FROM (FROM ({_cell_by_cell(columns, "rows")}) SELECT *, {either} AS is_bad)
                WHERE NOT {self.source.notation.is_missing("raw")}
                GROUP BY place, is_bad, if(is_bad, {shape}, NULL) ORDER BY first
            """
            for batch in self.source.batches(query, 1 << 16):
                for place, *facts in zip(*batch.to_pydict().values(), strict=True):
                    found.setdefault(columns[place], []).append(Shape(kind, *facts))
        return {c: found[c] for c, _ in self.kinds if any(s.cell for s in found.get(c, ()))}


def recode(cells: pa.ChunkedArray, level_of: Callable[[str], str | None]) -> pa.DictionaryArray:
    """Text cells as categories, with one call for each distinct text. None makes a gap."""
    texts = pc.unique(cells).drop_null()
    levels = [level_of(text) for text in texts.to_pylist()]
    dictionary = pa.array(sorted({level for level in levels if level is not None}), pa.string())
    codes = pc.index_in(pa.array(levels, pa.string()), dictionary)
    indices = codes.take(pc.index_in(cells, texts)).combine_chunks()
    return pa.DictionaryArray.from_arrays(indices, dictionary)


def _cell_by_cell(columns: Sequence[FileColumn], rows: str) -> str:
    """Each `raw` cell, with its `row` and its `place` among the columns."""
    return f"""SELECT row, unnest(range({len(columns)})) AS place, unnest(cells) AS raw FROM (
        SELECT row_number() OVER () AS row, [{", ".join(c.sql for c in columns)}] AS cells
        FROM {rows})"""


def _cast(column: FileColumn, kind: Kind) -> str:
    if kind is Kind.NUMBER and column.stored in ("float", "double"):
        return f"nullif({column.sql}, 'NaN')"
    exact = kind is Kind.NUMBER and column.stored.endswith(("bigint", "integer"))
    cast = _SQL_TYPES.get(kind, "VARCHAR")
    return column.sql if exact or kind is Kind.STORED else f"{column.sql}::{cast}"
