"""`gputree info`."""

import platform
from contextlib import suppress
from importlib import metadata
from typing import Annotated

from typer import Exit, Option

import gputree
from gputree.cli.terminal import remark, say, say_table

_LIBRARIES = (
    "numpy numba scikit-learn duckdb pyarrow numba-cuda cupy cupy-cuda12x cupy-cuda13x distributed"
)


def info(
    check: Annotated[
        bool,
        Option("--check", help="Fit small trees on the GPU and the CPU, and compare the bits."),
    ] = False,
) -> None:
    """Print the versions, the backends that work here, and why any does not."""
    from gputree.backends import backend_problems, usable_threads

    versions = [("Python", platform.python_version())]
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append((name, metadata.version(name)))
    say(
        f"gputree {gputree.__version__} on {platform.platform()}, {usable_threads()} usable cores\n"
    )
    say_table(("package", "version"), versions)
    say()
    problems = backend_problems()
    say_table(
        ("backend", "status"),
        [(name, f"unavailable: {why}" if why else "works") for name, why in problems.items()],
    )
    if not problems["cuda"]:
        _describe_gpu()
    if check and problems["cuda"]:
        say("\nNothing was checked, because no GPU can train here.")
        raise Exit(1)
    if check and not _compare_backends():
        raise Exit(1)


def _describe_gpu() -> None:
    from gputree.kernels.cuda import devices

    say(f"\n{devices.card(devices.current())}, driver for CUDA {devices.driver_version()}")


def _compare_backends() -> bool:
    from gputree.cli.check import CASES, outcome_of

    remark("Checking. The first run compiles every kernel, which can take a few minutes.")
    say()
    wrong, width = 0, max(len(str(case)) for case in CASES)
    for case in CASES:
        outcome = outcome_of(case)
        wrong += outcome != "same"
        say(f"  {case!s:<{width}}  {outcome}")
    if wrong:
        say(f"\n{wrong} of {len(CASES)} fits went wrong. Please put this report in a bug report.")
    else:
        say(f"\nAll {len(CASES)} fits are the same on the GPU and the CPU, bit for bit.")
    return not wrong
