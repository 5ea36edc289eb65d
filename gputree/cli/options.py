"""Options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from gputree.cli.training_table import Choices, Task
from gputree.data.spelling import MISSING_MARKERS

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model that `train` saved.")]
FILES_HELP = "CSV (.gz, .zst) or Parquet files, a folder of them, or a pattern."
DataFiles = Annotated[list[Path], Argument(metavar="FILE", help=FILES_HELP)]
TempFolder = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, help="For temporary files.", show_default="the system's"),
]
PredictingBackend = Annotated[Literal["auto", "numpy"], Option(help="numpy keeps off the GPU.")]
BackendName = Annotated[Literal["auto", "cuda", "numpy"], Option(help="Where the work runs.")]
Jobs = Annotated[int | None, Option(help="CPU threads.", show_default="every core")]
MaxDepth = Annotated[int | None, Option(min=1, help="Levels of splits.", show_default="no limit")]


def size(text: str) -> int:
    """Bytes, from a size such as 500MB or 1.5GiB."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    unit = (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ") if found else 0
    if not found or float(found[1]) * unit < 1:
        raise BadParameter(f"{text!r} is not a size such as 500MB or 2GiB.")
    return int(float(found[1]) * unit)


def _csv(description: str, **settings: Any) -> Any:
    return Option(help=description, rich_help_panel="CSV files", **settings)


def _columns(description: str, *names: str, **settings: Any) -> Any:
    return Option(*names, help=description, rich_help_panel="Columns", **settings)


def notation(
    delimiter: Annotated[str | None, _csv("Between fields.", show_default="detected")] = None,
    skip_rows: Annotated[int | None, _csv("Lines above the header.", min=0)] = None,
    encoding: Annotated[
        str | None, _csv("Any Python codec, such as cp1252.", show_default="utf-8")
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, _csv("The decimal mark.", show_default=".")
    ] = None,
    thousands: Annotated[str | None, _csv("The mark between thousands.")] = None,
    unit: Annotated[list[str] | None, _csv("Text beside a number, such as kg. Repeatable.")] = None,
    date_format: Annotated[list[str] | None, _csv("Such as %d/%m/%Y. Repeatable.")] = None,
    missing: Annotated[
        list[str] | None,
        _csv(
            "A text that marks a gap, as an empty cell does. Repeatable; replaces the defaults.",
            show_default=" ".join(MISSING_MARKERS),
        ),
    ] = None,
) -> dict[str, Any]:
    """Those that were given."""
    return {name: value for name, value in locals().items() if value is not None}


def choices(
    target: Annotated[str, _columns("The column to predict.", "--target", "-t")] = "",
    task: Annotated[
        Task | None,
        _columns("classification or regression.", metavar="TASK", show_default="inferred"),
    ] = None,
    drop: Annotated[list[str] | None, _columns("A column to leave out. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, _columns("A column to read as text.")] = None,
    numeric: Annotated[list[str] | None, _columns("A column to read as numbers.")] = None,
    drop_unlabelled: Annotated[
        bool, _columns("Leave out rows whose target is missing.", "--drop-unlabelled")
    ] = False,
) -> Choices:
    return Choices(target, task, drop or (), categorical or (), numeric or (), drop_unlabelled)


def grouped(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command each group's options, and pass it the group's result by the group's name."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(build).parameters for name, build in groups.items()}

        @functools.wraps(command)
        def gathered(**given: Any) -> None:
            for name, build in groups.items():
                given[name] = build(**{member: given.pop(member) for member in members[name]})
            command(**given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        every = own + [parameter for group in members.values() for parameter in group.values()]
        every = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in every]
        gathered.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return gathered

    return decorate
