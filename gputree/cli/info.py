"""`gputree info`."""

import platform
from contextlib import suppress
from importlib import metadata

import gputree
from gputree.cli.terminal import say, say_table

_LIBRARIES = (
    "numpy numba scikit-learn duckdb pyarrow numba-cuda cupy cupy-cuda12x cupy-cuda13x distributed"
)


def info() -> None:
    """Print the versions, the backends that work here, and why any does not."""
    from joblib import cpu_count

    from gputree.backends import backend_problems

    versions = [("Python", platform.python_version())]
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append((name, metadata.version(name)))
    say(f"gputree {gputree.__version__} on {platform.platform()}, {cpu_count()} usable cores\n")
    say_table(("package", "version"), versions)
    say()
    problems = backend_problems().items()
    say_table(
        ("backend", "status"),
        [(name, f"unavailable: {problem}" if problem else "works") for name, problem in problems],
    )
