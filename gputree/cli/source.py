"""A CSV or Parquet file, opened by DuckDB, whose failures become short messages.

A CSV's cells arrive as text and `cells` converts them, because DuckDB's own guess from a sample
turns a number column with one stray cell into text. Queries name columns by position, so nothing
in a header can reach the SQL.
"""

import dataclasses
import difflib
import glob
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet

from gputree.data.spelling import MISSING_MARKERS

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "disable_parquet_prefetching": True,  # it would hold several row groups
    "enable_external_file_cache": False,  # it would grow with a Parquet file
    "temp_directory": "",
}
_THREAD_BYTES = 64 << 20
_TITLE_HINT = "If lines above the header are not data, pass --skip-rows N."


@dataclasses.dataclass(frozen=True)
class Spelling:
    """How a CSV file is written, where DuckDB cannot tell."""

    delimiter: str | None = None
    skip_rows: int = 0
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = MISSING_MARKERS

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"--decimal is '.' or ','; got {self.decimal!r}.")
        if self.thousands not in {None, ".", ",", " ", "'"} - {self.decimal}:
            raise ValueError(
                "--thousands is a comma, a point, a space or an apostrophe, and differs from "
                f"--decimal; got {self.thousands!r}."
            )


class FileColumn(NamedTuple):
    name: str  # empty where the header's cell is
    sql: str
    stored: str  # DuckDB's name for its type, in lower case


def literal(text: str) -> str:
    return str(duckdb.ConstantExpression(text))


def tidy(text: str) -> str:
    """Without the differences that a reader cannot see."""
    return unicodedata.normalize("NFC", text.strip())


class Source:
    """`columns` of the rows that `FROM {rows}` yields on `connection`, in the file's order."""

    def __init__(self, path: Path, spelling: Spelling) -> None:
        if not path.is_file():
            problem = "is not a regular file" if path.exists() else "does not exist"
            raise FileNotFoundError(f"{path} {problem}.")
        if path.stat().st_size == 0:
            raise ValueError(f"{path} is empty.")
        if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
            raise ValueError(f"{path} is not a CSV or Parquet file. Save the table as one.")
        self.path = path
        self.spelling = spelling
        self.is_csv = path.suffix.lower() not in PARQUET_SUFFIXES
        self.connection = duckdb.connect(config=_SETTINGS)
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        location = literal(glob.escape(str(path.absolute()))) + ", hive_partitioning = false"
        with self.explaining():
            self.rows, self.columns = (self._csv if self.is_csv else self._parquet)(location)
        self._named = {column.name: column for column in self.columns if column.name}
        for name, count in Counter(column.name for column in self.columns).items():
            if name and count > 1:
                hint = f" {_TITLE_HINT}" * self.is_csv
                raise ValueError(f"{path} has {count} columns named {name!r}.{hint}")

    def _parquet(self, location: str) -> tuple[str, list[FileColumn]]:
        scan = f"read_parquet({location})"
        types = self.connection.sql(f"FROM {scan}").types
        with self.path.open("rb") as file:  # DuckDB renames a column T that follows a column t
            names = pa.parquet.read_schema(file).names
        columns = [
            FileColumn(name, f"c{index}", stored.id)
            for index, (name, stored) in enumerate(zip(names, types, strict=True))
        ]
        return f"{scan} AS file({', '.join(column.sql for column in columns)})", columns

    def _csv(self, location: str) -> tuple[str, list[FileColumn]]:
        spelling, compression = self.spelling, COMPRESSIONS.get(self.path.suffix.lower())
        if compression:
            _check_archive(self.path, compression)
        # Left to guess these, DuckDB may take rows for comments or for a preamble, and drop them.
        skip = spelling.skip_rows
        fixed = f"""{location}, encoding = {literal(spelling.encoding)}, comment = '',
            quote = '"', escape = '"', compression = '{compression or "none"}'"""
        given = f", delim = {literal(spelling.delimiter)}" if spelling.delimiter else ""
        # The lenient look lets the header decide; the strict read then names any other line.
        [(delimiter, width)] = self.connection.execute(
            f"SELECT Delimiter, len(Columns) FROM sniff_csv({fixed}{given}, skip = {skip}, "
            "sample_size = 2, all_varchar = true, ignore_errors = true, strict_mode = false)"
        ).fetchall()
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
        fixed += f", auto_detect = false, delim = {literal(delimiter)}, columns = {{{types}}}"

        def rows(header: bool) -> str:
            return f"read_csv({fixed}, skip = {skip}, header = {header})"

        def start(header: bool) -> list[tuple[str | None, ...]]:
            return self.connection.execute(f"FROM {rows(header)} LIMIT 100").fetchall()

        lines = start(header=False)
        if not lines:
            raise ValueError(f"{self.path} has no header.")
        # DuckDB would take a blank line for the header, and the header for a row.
        while len(set(lines)) > 1 and start(header=True) == lines:
            skip += 1
        names = [(name or "").strip() for name in lines[0]]
        return rows(header=True), [FileColumn(n, f"c{i}", "varchar") for i, n in enumerate(names)]

    def keep_within(self, n_bytes: int) -> None:
        """Each of DuckDB's threads holds a part of the file, whatever its memory limit."""
        if self.path.stat().st_size > n_bytes:
            [(threads,)] = self.connection.sql("SELECT current_setting('threads')").fetchall()
            self.connection.execute(f"SET threads = {min(threads, 1 + n_bytes // _THREAD_BYTES)}")

    def level_of(self, text: str) -> str | None:
        """A text cell's category, or None for a gap. Parquet has gaps of its own."""
        if not self.is_csv:
            return text
        level = tidy(text)
        return None if not level or level in self.spelling.missing else level

    def find(self, name: str) -> FileColumn:
        """The column of this name, or the only one that differs from it in case or outer spaces."""
        if name in self._named:
            return self._named[name]
        names = list(self._named)
        matches = [other for other in names if other.casefold() == name.strip().casefold()]
        if len(matches) == 1:
            return self._named[matches[0]]
        if nearest := difflib.get_close_matches(name, names, n=1):
            advice = f"Did you mean {nearest[0]!r}?"
        elif self.is_csv and len(self.columns) == 1:
            advice = (
                "It reads as one column.\n"
                "Pass --delimiter, or look for a quotation mark that is not closed."
            )
        else:
            listed = ", ".join(repr(name[:40]) for name in names[:8])
            advice = f"Its header has {listed or 'no names'}{', ...' * (len(names) > 8)}."
            advice += f"\n{_TITLE_HINT}" * self.is_csv
        raise ValueError(f"{self.path} has no column {name!r}. {advice}")

    def find_each(self, names: Sequence[str]) -> list[FileColumn]:
        """A column of its own for each name: `t` never stands in for `T` where both are wanted."""
        found: dict[FileColumn, str] = {}
        for name in dict.fromkeys(names):
            column = self.find(name)
            if (other := found.setdefault(column, name)) != name:
                absent, present = (other, name) if name == column.name else (name, other)
                raise ValueError(
                    f"{self.path} has no column {absent!r}; its {column.name!r} is read as "
                    f"{present!r}."
                )
        return list(found)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Reword DuckDB's errors, which run to a page and advise options that drop rows."""
        try:
            yield
        except (duckdb.Error, OSError) as error:  # a stream of batches raises OSError
            raise ValueError(f"Cannot read {self.path}: {_cause(str(error))}") from error


def _check_archive(path: Path, compression: str) -> None:
    """DuckDB takes a cut zstd stream for a shorter file, and does not check gzip's checksum."""
    with path.open("rb") as file, pa.input_stream(file, compression) as stream:
        try:
            while stream.read_buffer(1 << 20).size:
                pass
        except OSError as error:
            raise ValueError(
                f"Cannot read {path}: it is cut short, damaged or not {compression} ({error})."
            ) from error


def _cause(message: str) -> str:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f"line {line[1]}" if line else "a line"
    if fields := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        expected, found = map(int, fields.groups())
        return (
            f"{where} has {'more' if found > expected else 'fewer'} fields than the header's "
            f"{expected}.\nCorrect it, or pass --delimiter. {_TITLE_HINT}"
        )
    if "Invalid unicode" in message:
        return "its text is not in the expected encoding. Pass --encoding latin-1 or utf-16."
    if "unterminated quote" in message:
        return f"{where} has a quotation mark that is not closed."
    if "state machine" in message or "Error when sniffing" in message:
        return (
            "it is not regular CSV. The usual causes are mixed line ends, a quotation mark that "
            "is not closed, or --skip-rows past the end."
        )
    return message.partition("\n")[0]
