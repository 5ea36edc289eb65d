"""A file's rows as they were read: in memory while they fit, and otherwise in temporary files."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from gputree.kernels.host_memory import free_bytes

_COPIES = 4  # of the rows, while a model is fitted on them in memory
_PARTS_IN_ROOM = 8
_JOINED_BYTES = 64 << 20  # of batches, which joining copies
_FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS = 1 << 11, 1 << 20


class Room:
    """So many bytes for rows, and a folder for the rest, which is removed on exit."""

    def __init__(self, budget: int | None = None, parent: Path | None = None) -> None:
        self.size = min(budget or free_bytes(), free_bytes()) // _COPIES
        self._parent, self._stack = parent, ExitStack()
        self._folder: Path | None = None
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextmanager
    def new_file(self, suffix: str) -> Iterator[Path]:
        try:
            if self._folder is None:
                made = tempfile.TemporaryDirectory("", "gputree-", self._parent)
                self._folder = Path(self._stack.enter_context(made))
            yield self._folder / f"{next(self._numbers)}{suffix}"
        except OSError as error:
            raise OSError(
                f"The table needs a copy, and the temporary folder "
                f"{self._parent or tempfile.gettempdir()} cannot take it: "
                f"{error.strerror or error}.\nChoose another with --temp-folder."
            ) from error

    def write(self, batch: pa.RecordBatch) -> Path:
        """A file for each batch, since each has categories of its own."""
        with self.new_file(".arrow") as path, pa.ipc.new_file(str(path), batch.schema) as writer:
            writer.write_batch(batch)
        return path


class KeptRows:
    def __init__(self, room: Room) -> None:
        self.room, self.n_rows, self._bytes = room, 0, 0
        self.batches: list[pa.RecordBatch] = []
        self.files: list[Path] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self.n_rows += len(batch)
        self._bytes += batch.nbytes
        self.batches.append(batch)
        if self._bytes > self.room.size:
            self.files += map(self.room.write, self.batches)
            self.batches.clear()

    def discard(self) -> None:
        for path in self.files:
            path.unlink()

    def as_schema(self, schema: pa.Schema) -> Any:
        """Those columns, in those types: an Arrow table, or a dataset of the files."""
        if not self.files:
            return pa.Table.from_batches(self.batches).select(schema.names).cast(schema)
        import pyarrow.dataset as ds

        return ds.dataset(list(map(str, self.files)), schema, "arrow")


def in_parts(batches: Callable[[int], Any], width: int, room: Room) -> Iterator[pa.Table]:
    """At least one. Narrow batches are joined, since each part codes its own texts."""
    most = room.size // _PARTS_IN_ROOM
    n_rows = min(max(most // (16 * width), _FEWEST_BATCH_ROWS), _MOST_BATCH_ROWS)
    waiting, size = [], 0
    for batch in batches(n_rows):
        waiting.append(batch)
        if (size := size + batch.nbytes) > min(most, _JOINED_BYTES):
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)
