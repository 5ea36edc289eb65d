"""The files that the arguments name, and a CSV file's text."""

import glob
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from gputree.cli.notation import Notation

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
_PART_SUFFIXES = (".csv", ".tsv", *PARQUET_SUFFIXES)
_TITLE_LINES = 50


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in PARQUET_SUFFIXES


def unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def find_files(argument: Path) -> list[Path]:
    """A file; or the parts of a folder or a pattern, with part.2 before part.10."""
    if argument.is_file():
        if unpacked(argument).suffix.lower() in (".xlsx", ".xls", ".ods", ".zip"):
            raise ValueError(f"{argument} is not a CSV or Parquet file. Save the table as one.")
        return [argument]
    if argument.is_dir():
        inside = (p for p in argument.rglob("*") if unpacked(p).suffix.lower() in _PART_SUFFIXES)
        # Writers keep their logs and checksums under such names.
        found = [p for p in inside if not any(n[0] in "._" for n in p.relative_to(argument).parts)]
    else:
        found = list(map(Path, glob.glob(str(argument), recursive=True)))
    if not (found := [path for path in found if path.is_file()]):
        problem = "is no file, nor a folder of CSV or Parquet files"
        raise FileNotFoundError(f"{argument} {problem if argument.exists() else 'does not exist'}.")
    return sorted(found, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_lines(path: Path, encoding: str) -> Iterator[list[str]]:
    """Some at a time, each with a plain line end. A line of spaces is an empty one."""
    with _explaining(path), path.open("rb") as file:
        stream = pa.input_stream(file, COMPRESSIONS.get(path.suffix.lower()))
        text = io.TextIOWrapper(stream, encoding)
        while lines := text.readlines(1 << 18):
            yield [line if line.strip(" \n\ufeff") else "\n" for line in lines]


def layout(path: Path, notation: Notation, wanted: Sequence[str]) -> tuple[int, Any]:
    """The count of lines above a CSV's header, and that line; or 0, and a Parquet file's names.

    The header has the most of `wanted`, and more cells than a title above it. DuckDB's own guess
    misses a title that is padded with separators, and takes the rows before a long one for one.
    """
    if is_parquet(path):  # DuckDB renames a column T that follows a column t
        with _explaining(path), path.open("rb") as file:
            return 0, pa.parquet.read_schema(file).names
    skip, every = notation.skip_rows, chain.from_iterable(read_lines(path, notation.encoding))
    lines = list(islice(every, skip, skip + _TITLE_LINES))
    cell = re.compile(f'[^,;|\t"\ufeff{re.escape(notation.delimiter)}]+')
    names = set(map(str.strip, cell.findall(",".join(wanted).casefold())))
    fullest, ranks = 1, []
    for line in lines:
        cells = list(filter(None, map(str.strip, cell.findall(line.casefold()))))
        ranks.append((len(names.intersection(cells)) * (len(cells) > fullest), bool(cells)))
        fullest = max(fullest, len(cells))
    if not any(is_filled for _, is_filled in ranks):
        raise ValueError(f"{path} has no header.")
    return skip + (place := ranks.index(max(ranks))), lines[place]


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path}: its text is not in the expected encoding.\nPass --encoding, such "
            "as cp1252 for Excel's Western CSV, utf-16 for its Unicode Text, or utf-8."
        ) from error
    except (OSError, pa.ArrowException) as error:
        raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}") from error
