"""Files that appear whole or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, with the same name, which takes `path`'s place if the block succeeds."""
    target = path.resolve()
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot write {path}: it is not a regular file.")
    with tempfile.TemporaryDirectory(prefix=".gputree-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        # Some writers make private files, whatever the umask, so learn the usual mode first.
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        draft.unlink()
        yield draft
        if target.exists():  # a power cut must not cost the old file as well as the new
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.chmod(mode & 0o777)
        draft.replace(target)
