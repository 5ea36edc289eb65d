"""The `gputree` command. Commands import Numba and scikit-learn late, to keep --help quick."""

import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from gputree.cli.bench import bench
from gputree.cli.demo import demo
from gputree.cli.info import info
from gputree.cli.predict import predict
from gputree.cli.show import show
from gputree.cli.terminal import remark
from gputree.cli.train import train

app = typer.Typer(
    help="Decision trees and forests for large tables, on a GPU or a CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (train, predict, show, bench, demo, info):
    app.command()(command)


def main() -> None:
    # Unwinding removes a half-written draft; the default action would leave it behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status. An error is two lines at most, on stderr."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: remark(f"warning: {message}")
            return app(list(arguments) or ["--help"], "gputree", standalone_mode=False) or 0
    except Exception as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # DuckDB and Typer both rewrap it
            return 130
        text = error.format_message() if hasattr(error, "format_message") else str(error)
        lines = [line for line in text.splitlines() if line.strip()] or [type(error).__name__]
        remark("error: " + "\n".join(lines[:2]))
        return getattr(error, "exit_code", 1)
