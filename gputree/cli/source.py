"""CSV or Parquet files as one table, read by DuckDB, whose failures become short messages.

A CSV's cells arrive as text and `cells` converts them, because DuckDB's own guess from a sample
turns a number column with one stray cell into text. Queries name columns by position, so nothing
in a header can reach the SQL.
"""

import difflib
import glob
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from gputree.cli.files import find_files, is_parquet, layout, read_lines, unpacked
from gputree.cli.kept_rows import Room
from gputree.cli.notation import Notation, literal

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "disable_parquet_prefetching": True,  # it would hold several row groups
    "enable_external_file_cache": False,  # it would grow with a Parquet file
    "temp_directory": "",
}
_THREAD_BYTES = 64 << 20
_MOST_LINE_BYTES = 512 << 20
BAD_CELL = "error('unreadable cell')"
_TITLE_HINT = "If lines above the header are not data, pass --skip-rows N."


class BadCell(Exception):
    """A query reached `BAD_CELL`."""


class FileColumn(NamedTuple):
    name: str  # empty where the header's cell is
    sql: str
    stored: str  # DuckDB's name for its type, in lower case


def tidy(text: str) -> str:
    """Without the differences that a reader cannot see."""
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n").replace("\xa0", " "))


class Source:
    """`columns` of the files' rows, in their order. A CSV's header has the names in `wanted`."""

    def __init__(
        self, paths: Sequence[Path], notation: Notation, wanted: Sequence[str], room: Room
    ) -> None:
        self.name = str(paths[0]) + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        self.room, self.given, self.notation = room, notation, notation  # `cells` adds to the last
        self.detected: dict[str, Any] = {}  # of the first file, as options
        found = {file.resolve(): file for path in paths for file in find_files(path)}.values()
        self.files = [file for file in found if file.stat().st_size]
        if not self.files:
            raise ValueError(f"{self.name} is empty.")
        self.is_csv = not is_parquet(self.files[0])
        if any(is_parquet(file) == self.is_csv for file in self.files):
            raise ValueError(f"{self.name} has both CSV and Parquet files. Name those of one kind.")
        self.connection = duckdb.connect(config=_SETTINGS)
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        if sum(file.stat().st_size for file in self.files) > room.size:
            # Each of DuckDB's threads holds a part of the file, whatever its memory limit.
            most = 1 + room.size // _THREAD_BYTES
            self.connection.execute(f"SET threads = least(current_setting('threads'), {most})")
        self._is_partitioned = not paths[0].is_file()
        self._read_as, self._line_bytes = {file: file for file in self.files}, 2 << 20
        self._counts: dict[Path, int] = {}
        self._layouts = {file: layout(file, notation, wanted) for file in self.files}
        # DuckDB has few codecs, miscounts a title's line ends if they are mixed, takes a cut zstd
        # stream for a shorter file, and skips gzip's checksum.
        is_plain = all(unpacked(f) == f and not skip for f, (skip, _) in self._layouts.items())
        if self.is_csv and not (is_plain and notation.encoding == "utf-8"):
            self._copy()
        self._open()

    def _copy(self) -> None:
        """From now on, read copies in UTF-8 with one kind of line end."""
        for file in self.files:
            with self.room.new_file(".zst") as copy, pa.output_stream(copy) as stream:
                for lines in read_lines(file, self.notation.encoding):
                    stream.write("".join(lines).encode())
            self._read_as[file] = copy

    def _open(self) -> None:
        runs = [list(run) for _, run in itertools.groupby(self.files, self._layouts.get)]
        try:
            scans = list(map(self._scan, runs))
        except duckdb.Error as error:
            return self._mend(error)
        names, selects = scans[0][1], []
        for (file, *_), (scan, others) in zip(runs, scans, strict=True):
            twice = [f"{n} columns named {c!r}" for c, n in Counter(others).items() if c and n > 1]
            if twice:
                raise ValueError(f"{file} has {', '.join(twice)}.{f' {_TITLE_HINT}' * self.is_csv}")
            if differ := sorted((set(names) ^ set(others)) - {""}):
                raise ValueError(f"Only one of {self.files[0]} and {file} has {_listed(differ)}.")
            places = {name: f"#{place}" for place, name in enumerate(others, 1) if name}
            cells = (f"{places.get(name, 'NULL')} c{place}" for place, name in enumerate(names))
            selects.append(f"SELECT {', '.join(cells)} FROM {scan}")
        self._rows = " UNION ALL ".join(selects)
        types = self.connection.sql(self._rows).types
        self.columns = [FileColumn(name, f"c{i}", types[i].id) for i, name in enumerate(names)]
        self._named = {column.name: column for column in self.columns if column.name}

    def _scan(self, files: list[Path]) -> tuple[str, list[str]]:
        """The SQL that reads files of one layout, and their columns' names."""
        skip, header = self._layouts[files[0]]
        paths = [literal(glob.escape(os.path.join(".", self._read_as[file]))) for file in files]
        every = f"[{', '.join(paths)}]"
        if not self.is_csv:
            hive = "" if self._is_partitioned else ", hive_partitioning = false"
            scan = f"read_parquet({every}, union_by_name = true{hive})"
            return scan, header + self.connection.sql(f"FROM {scan}").columns[len(header) :]
        # Left to guess these, DuckDB may take rows for comments or for a preamble, and drop them.
        fixed = f"""skip = {skip}, comment = '', quote = '"', escape = '"',
            hive_partitioning = false, max_line_size = {self._line_bytes},
            buffer_size = {max(32 << 20, 2 * self._line_bytes)}"""
        given = f", delim = {literal(self.notation.delimiter)}" * bool(self.notation.delimiter)
        # The lenient look lets the header decide; the strict read then names any other line.
        [(delimiter, width)] = self.connection.execute(
            f"SELECT Delimiter, len(Columns) FROM sniff_csv({paths[0]}, {fixed}{given}, "
            "sample_size = 2, all_varchar = true, ignore_errors = true, strict_mode = false)"
        ).fetchall()
        self.detected = self.detected or {"delimiter": delimiter, "skip_rows": skip}
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
        fixed += f", auto_detect = false, delim = {literal(delimiter)}, columns = {{{types}}}"
        first = f"FROM read_csv({paths[0]}, {fixed}, header = false) LIMIT 1"
        names = [(name or "").strip() for name in self.connection.execute(first).fetchall()[0]]
        return f"read_csv({every}, {fixed}, header = true)", names

    def _mend(self, error: Exception) -> None:
        """Most files need neither longer buffers nor a copy, so only a failure pays for them."""
        if "Maximum line size" in str(error) and self._line_bytes < _MOST_LINE_BYTES:
            self._line_bytes *= 4
        elif "CSV" in str(error) and self.is_csv and self._read_as[self.files[0]] == self.files[0]:
            self._copy()
        else:
            named = next((f for f, c in self._read_as.items() if str(c) in str(error)), self.name)
            raise ValueError(f"Cannot read {named}: {_cause(str(error))}") from error
        self._open()

    def batches(self, query: str, n_rows: int, done: int = 0) -> Iterator[pa.RecordBatch]:
        """At least one, of a query on the table `rows`, but for the first `done` rows."""
        while True:
            try:
                whole = f"WITH rows AS ({self._rows}) {query}" + f" OFFSET {done}" * (done > 0)
                reader = self.connection.sql(whole).to_arrow_reader(n_rows)
                first = next(reader, pa.RecordBatch.from_pylist([], reader.schema))
                for batch in itertools.chain([first], reader):
                    yield batch
                    done += len(batch)
                return
            except (duckdb.Error, OSError) as error:  # a stream of batches raises OSError
                if str(error).endswith("Error: unreadable cell"):
                    raise BadCell from error
                self._mend(error)

    def where(self, row: int) -> str:
        """In words, for a row counted from 1 through all the files."""
        for file in self.files:
            if file not in self._counts and file != self.files[-1]:
                count = f"SELECT count(*) FROM {self._scan([file])[0]}"
                self._counts[file] = self.connection.execute(count).fetchall()[0][0]
            if row <= self._counts.get(file, row):
                break
            row -= self._counts[file]
        return f"data row {row:,}" + f" of {file}" * (len(self.files) > 1)

    def level_of(self, text: str) -> str | None:
        """A text cell's category, or None for a gap. Parquet has gaps of its own."""
        if not self.is_csv:
            return text
        level = tidy(text)
        return None if not level or level in self.notation.missing else level

    def find(self, names: Sequence[str]) -> dict[str, FileColumn]:
        """The column of each name, or else the only free one that differs from it in case."""
        free = {name: self._named[name] for name in self._named.keys() - names}
        folded = Counter(map(str.casefold, free))
        spare = {name.casefold(): column for name, column in free.items()}
        found, absent = {}, []
        for name in dict.fromkeys(names):
            if name in self._named:
                found[name] = self._named[name]
            elif folded.pop(key := name.strip().casefold(), 0) == 1:
                found[name] = spare[key]
            else:
                absent.append(name)
        if not absent:
            return found
        near = [one for name in absent[:20] for one in difflib.get_close_matches(name, free, 1)]
        if near:
            advice = f"Did you mean {_listed(near)}?"
        elif self.is_csv and len(self.columns) == 1:
            advice = "It reads as one column.\nPass --delimiter, or close an open quotation mark."
        else:
            advice = f"Its header has {_listed(list(self._named), 8) or 'no names'}."
            advice += f"\n{_TITLE_HINT}" * self.is_csv
        raise ValueError(f"{self.name} has no column {_listed(absent)}. {advice}")


def _listed(names: Sequence[str], most: int = 100) -> str:
    return ", ".join(repr(name[:60]) for name in names[:most]) + ", ..." * (len(names) > most)


def _cause(message: str) -> str:
    line = re.search(r"CSV Error on Line: (\d+)", message)
    where = f"line {line[1]}" if line else "a line"
    if fields := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
        expected, found = map(int, fields.groups())
        return (
            f"{where} has {'more' if found > expected else 'fewer'} fields than the header's "
            f"{expected}.\nCorrect it, or pass --delimiter. {_TITLE_HINT}"
        )
    if re.search("unterminated quote|Maximum line size|state machine|when sniffing", message):
        return f"{where} has a quotation mark that is not closed, or is not CSV."
    return message.partition("\n")[0]
