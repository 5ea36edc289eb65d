"""What kind of values a column holds, and its cells as that kind.

A cell that is not of its column's kind is an error: it never turns into a gap, and never turns
its column into text.
"""

import enum
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.source import FileColumn, Source, Spelling, literal
from gputree.data.spelling import ISO_DATE, spelled_kind


class Kind(enum.Enum):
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
_SQL_TYPES = {Kind.NUMBER: "DOUBLE", Kind.BOOLEAN: "BOOLEAN", Kind.DATE: "TIMESTAMP"}
_FAILED = "unreadable cell in "
_NARROW = 100  # columns. Each parse is slow to plan, so past this those that are alike share one.
_ADVICE = {
    Kind.NUMBER: "--missing for a gap's marker, --decimal or --thousands for another notation",
    Kind.BOOLEAN: "--missing for a gap's marker",
    Kind.DATE: "--missing for a gap's marker, --date-format for a notation such as %d/%m/%Y",
}


class BadCellError(ValueError):
    def __init__(self, message: str, column: FileColumn) -> None:
        super().__init__(message)
        self.column = column


def stored_kind(column: FileColumn) -> Kind:
    for pattern, kind in _STORED_KINDS.items():
        if re.fullmatch(pattern, column.stored):
            return kind
    raise ValueError(
        f"Column {column.name!r} holds {column.stored} values, which a tree cannot split. "
        "Leave it out with --drop."
    )


def infer_kinds(
    source: Source, columns: Sequence[FileColumn], n_rows: int | None = None
) -> dict[FileColumn, Kind]:
    """The kinds of a CSV's columns, from its first `n_rows` or from all of them."""
    if not columns:
        return {}
    spelling = source.spelling
    limit = f"LIMIT {n_rows}" if n_rows else ""
    # The rule knows only the plain notations, so it gets those for what the options let us read.
    query = f"""
        WITH chosen AS (SELECT {", ".join(c.sql for c in columns)} FROM {source.rows} {limit}),
        counted AS (
            SELECT name, raw, count(*) AS n
            FROM chosen UNPIVOT (raw FOR name IN (COLUMNS(*))) GROUP BY ALL
        )
        SELECT name, list(n), list(CASE
            WHEN {_date("cell", spelling)} IS NOT NULL THEN '1970-01-01'
            WHEN {_number("cell", spelling)} IS NOT NULL THEN {_plain_digits("cell", spelling)}
            ELSE cell END)
        FROM (SELECT name, trim(raw) AS cell, n FROM counted)
        WHERE NOT {_is_missing("cell", spelling)} GROUP BY name
    """
    found = {}
    with source.explaining():
        for batch in source.connection.sql(query).to_arrow_reader(1):  # a column at a time
            [name], [counts], [texts] = batch.columns
            kind = spelled_kind(texts.values.to_numpy(False), counts.values.to_numpy(), missing=())
            found[name.as_py()] = Kind[kind.upper()]
    return {column: found.get(column.sql, Kind.BLANK) for column in columns}


class Selection(NamedTuple):
    """Columns of a file, each converted to a kind. In `no_codes`, a cell such as 007 is bad."""

    source: Source
    kinds: Sequence[tuple[FileColumn, Kind]]
    no_codes: Collection[FileColumn] = ()

    def batches(self, n_rows: int) -> Iterator[pa.RecordBatch]:
        """At least one batch, in the file's order, with a column for each of `kinds`."""
        cells, lists, alike = [], ["*"], dict[tuple[Kind, bool], list[int]]()
        for place, (column, kind) in enumerate(self.kinds):
            rule = kind, column in self.no_codes
            if column.stored != "varchar" or kind not in _SQL_TYPES:
                cell = _cast(column, kind)
            elif len(self.kinds) <= _NARROW:
                cell = self._parsed(column.sql, *rule, f"error('{_FAILED}{place}')")
            else:
                (places := alike.setdefault(rule, [])).append(place)
                cell = f"list{places[0]}[{len(places)}]"
            cells.append(f"{cell} v{place}")
        for rule, places in alike.items():
            texts = ", ".join(self.kinds[place][0].sql for place in places)
            parsed = self._parsed("cell", *rule, f"error('{_FAILED}' || {places}[i])")
            lists.append(f"list_transform([{texts}], lambda cell, i: {parsed}) list{places[0]}")
        query = f"SELECT {', '.join(cells)} FROM (SELECT {','.join(lists)} FROM {self.source.rows})"
        with self.source.explaining():
            try:
                reader = self.source.connection.sql(query).to_arrow_reader(n_rows)
                yield next(reader, pa.RecordBatch.from_pylist([], reader.schema))
                yield from reader
            except (duckdb.Error, OSError) as error:
                if failed := re.search(rf"Error: {_FAILED}(\d+)$", str(error)):
                    raise self._bad_cell(*self.kinds[int(failed[1])]) from error
                raise

    def _parsed(self, cell: str, kind: Kind, no_code: bool, otherwise: str) -> str:
        spelling = self.source.spelling
        gap = f"CASE WHEN NOT {_is_missing(cell, spelling)} THEN {otherwise} END"
        if kind is not Kind.NUMBER:
            value = _date(f"trim({cell})", spelling) if kind is Kind.DATE else _boolean(cell)
            return f"coalesce({value}, {gap})"
        number = _number(cell, spelling)
        value = f"coalesce({number}, {_boolean(cell)}::DOUBLE, {gap})"
        for marker in spelling.missing:
            if re.fullmatch(r"[-+]?([\d.]+|inf)", marker):  # so that -999 also covers -999.0
                value = f"if({number} = TRY_CAST({literal(marker)} AS DOUBLE), NULL, {value})"
        if no_code:  # a cheap test that every code passes
            code = f"{cell} >= '00' AND {cell} < '0:' OR contains({cell}, '_')"
            value = f"if({code}, {otherwise}, {value})"
        return value

    def _bad_cell(self, column: FileColumn, kind: Kind) -> BadCellError:
        # A bad cell is the only one whose value depends on what stands in for bad cells.
        stand_in = {Kind.NUMBER: "0", Kind.BOOLEAN: "true", Kind.DATE: "TIMESTAMP 'epoch'"}[kind]
        parsed = partial(self._parsed, column.sql, kind, column in self.no_codes)
        [(row, cell)] = self.source.connection.execute(
            f"SELECT row, {column.sql} FROM "
            f"(SELECT row_number() OVER () AS row, {column.sql} FROM {self.source.rows}) "
            f"WHERE {parsed(stand_in)} IS DISTINCT FROM {parsed('NULL')} LIMIT 1"
        ).fetchall()
        return BadCellError(
            f"{self.source.path}, data row {row:,}: {cell[:60]!r} in column {column.name!r} is not "
            f"{'' if kind is Kind.BOOLEAN else 'a '}{kind.value}.\n"
            f"Correct it, or pass {_ADVICE[kind]}.",
            column,
        )


def recode(cells: pa.ChunkedArray, level_of: Callable[[str], str | None]) -> pa.DictionaryArray:
    """Text cells as categories, with one call for each distinct text. None makes a gap."""
    texts = pc.unique(cells).drop_null()
    levels = [level_of(text) for text in texts.to_pylist()]
    dictionary = pa.array(sorted({level for level in levels if level is not None}), pa.string())
    codes = pc.index_in(pa.array(levels, pa.string()), dictionary)
    indices = codes.take(pc.index_in(cells, texts)).combine_chunks()
    return pa.DictionaryArray.from_arrays(indices, dictionary)


def _cast(column: FileColumn, kind: Kind) -> str:
    if kind is Kind.NUMBER and column.stored in ("float", "double"):
        return f"nullif({column.sql}, 'NaN')"
    exact = kind is Kind.NUMBER and column.stored.endswith(("bigint", "integer"))
    cast = _SQL_TYPES.get(kind, "VARCHAR")
    return column.sql if exact or kind is Kind.STORED else f"{column.sql}::{cast}"


def _is_missing(cell: str, spelling: Spelling) -> str:
    return f"(trim({cell}) IN ({', '.join(map(literal, ('', *spelling.missing)))}))"


def _boolean(cell: str) -> str:
    return f"(CASE lower(trim({cell})) WHEN 'true' THEN true WHEN 'false' THEN false END)"


def _number(cell: str, spelling: Spelling) -> str:
    return f"TRY_CAST({_plain_digits(cell, spelling)} AS DOUBLE)"


def _plain_digits(cell: str, spelling: Spelling) -> str:
    if spelling.thousands:
        mark = r"\pZ" if spelling.thousands == " " else f"[{spelling.thousands}]"
        grouped = literal(rf" *[-+]?\d{{1,3}}({mark}\d{{3}})+([{spelling.decimal}]\d*)? *")
        joined = f"regexp_replace({cell}, {literal(mark)}, '', 'g')"
        cell = f"if(regexp_full_match({cell}, {grouped}), {joined}, {cell})"
    if spelling.decimal == ",":  # swapped, so that a point is refused rather than taken for one
        cell = f"translate({cell}, ',.', '.,')"
    return cell


def _date(cell: str, spelling: Spelling) -> str:
    # Only a zoned cast honours an offset, and only the pattern stops 1-2-3 from being a date.
    is_iso = f"regexp_full_match({cell}, {literal(ISO_DATE)})"
    value = f"if({is_iso}, TRY_CAST({cell} AS TIMESTAMPTZ), NULL)"
    if spelling.date_format:
        value = f"coalesce(try_strptime({cell}, {literal(spelling.date_format)}), {value})"
    return f"{value}::TIMESTAMP"
