"""The `gputree` command: its entry point, and how a run ends."""

import io
import signal
import sys
import warnings
from collections.abc import Sequence

from gputree.cli.terminal import remark

_INTERRUPTED = 130


def main() -> None:
    # Unwinding removes a half-written draft; the default action would leave it behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name must not cost a trained model
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. An error goes to stderr."""
    try:
        from gputree.cli.commands import app

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: remark(f"warning: {message}")
            return app(list(arguments) or ["--help"], "gputree", standalone_mode=False) or 0
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # DuckDB and Typer both rewrap it
            return _INTERRUPTED
        text = error.format_message() if hasattr(error, "format_message") else str(error)
        lines = [line for line in text.splitlines() if line.strip()] or [type(error).__name__]
        remark("error: " + "\n".join(lines if isinstance(error, ValueError) else lines[:2]))
        return getattr(error, "exit_code", 1)
