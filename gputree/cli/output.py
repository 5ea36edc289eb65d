"""Output files, which appear whole or not at all."""

import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gputree.atomic import replacing
from gputree.cli.files import PARQUET_SUFFIXES

# What a spreadsheet would run. A plain number or a lone sign is not, and stays as it is.
_FORMULA = r"^(\s*[=@]|\s*[-+].|[\t\r])"
_PLAIN_NUMBER = r"^\s*[-+][\d.,]+([eE][-+]?\d+)?$"


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before any work, a path that cannot or must not be written."""
    if path.exists():
        if not path.is_file():
            raise ValueError(f"Cannot write {path}: it is not a regular file.")
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise ValueError(f"Cannot write {path}: it is also an input.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: permission denied.")


def write_tables(tables: Iterable[pa.Table], path: Path | None) -> int:
    """Write one or more parts of a table to a file, or as CSV to stdout. Returns the row count."""
    is_parquet = path is not None and path.suffix.lower() in PARQUET_SUFFIXES
    n_rows = 0
    with ExitStack() as stack:
        sink: Any = sys.stdout.buffer
        if path is not None:
            sink = stack.enter_context(pa.output_stream(stack.enter_context(replacing(path))))
        writer = None
        for table in tables:
            if not is_parquet:
                table = _spreadsheet_safe(table)
            if writer is None:
                open_writer = pa.parquet.ParquetWriter if is_parquet else pa.csv.CSVWriter
                writer = stack.enter_context(open_writer(sink, table.schema))
            writer.write_table(table)
            n_rows += table.num_rows
    return n_rows


def _spreadsheet_safe(table: pa.Table) -> pa.Table:
    names = _as_text(pa.array(table.column_names)).to_pylist()
    columns = [_as_text(c) if pa.types.is_string(c.type) else c for c in table.columns]
    return pa.table(columns, names=names)


def _as_text(cells: pa.Array) -> pa.Array:
    runs = pc.and_not(
        pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _PLAIN_NUMBER)
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", cells, ""), cells)
