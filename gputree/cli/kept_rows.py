"""A file's rows as they were read: in memory while they fit, and otherwise in temporary files."""

import itertools
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from gputree.cli.cells import Selection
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

    def write(self, batch: pa.RecordBatch) -> Path:
        """A file for each batch, since each has categories of its own."""
        try:
            if self._folder is None:
                made = tempfile.TemporaryDirectory("", "gputree-", self._parent)
                self._folder = Path(self._stack.enter_context(made))
            path = self._folder / f"{next(self._numbers)}.arrow"
            with path.open("wb") as file, pa.ipc.new_file(file, batch.schema) as writer:
                writer.write_batch(batch)
        except OSError as error:
            raise OSError(
                f"The table does not fit in memory, and the temporary folder "
                f"{self._parent or tempfile.gettempdir()} cannot take it: "
                f"{error.strerror or error}.\nChoose another with --temp-folder."
            ) from error
        return path


class KeptRows:
    """Without a `Room`, they all stay in memory."""

    def __init__(self, room: Room | None) -> None:
        self.room, self.n_rows, self._bytes = room, 0, 0
        self.batches: list[pa.RecordBatch] = []
        self.files: list[Path] = []

    def add(self, batch: pa.RecordBatch) -> None:
        self.n_rows += len(batch)
        self._bytes += batch.nbytes
        self.batches.append(batch)
        if self.room and self._bytes > self.room.size:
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


def in_parts(selection: Selection, room: Room | None) -> Iterator[pa.Table]:
    """At least one. Narrow batches are joined, since each part codes its own texts."""
    most = (room or Room()).size // _PARTS_IN_ROOM
    n_rows = min(max(most // (16 * len(selection.kinds)), _FEWEST_BATCH_ROWS), _MOST_BATCH_ROWS)
    waiting, size = [], 0
    for batch in selection.batches(n_rows):
        waiting.append(batch)
        if (size := size + batch.nbytes) > min(most, _JOINED_BYTES):
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def picked_rows(dataset: Any, picked: np.ndarray, room: Room) -> Any:
    """The rows of a mask, as a dataset of new files."""
    import pyarrow.dataset as ds

    def batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for path in dataset.files:
            with pa.OSFile(path) as file:
                batch = pa.ipc.open_file(file).get_batch(0)
            yield batch.filter(picked[start : (start := start + len(batch))])

    return ds.dataset([str(room.write(batch)) for batch in batches()], dataset.schema, "arrow")
