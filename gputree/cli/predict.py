"""`gputree predict`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from typer import Option

import gputree as gt
from gputree.cli import options
from gputree.cli.model_input import ModelInput
from gputree.cli.output import check_output, write_tables
from gputree.cli.source import Source, Spelling
from gputree.cli.terminal import progress, remark


@options.grouped(spelling=options.spelling)
def predict(
    model_file: options.ModelFile,
    file: options.DataFile,
    spelling: Spelling,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A CSV or Parquet file.", show_default="CSV on stdout"),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(help="An input column to copy, such as an id. Repeatable.")
    ] = None,
    backend: Annotated[Literal["auto", "numpy"], Option(help="numpy keeps off the GPU.")] = "auto",
    jobs: options.Jobs = None,
) -> None:
    """Write a prediction for each row of a file, in the file's order."""
    if output:
        check_output(output, model_file, file)
    source = Source(file, spelling)
    model = gt.load(model_file).set_params(backend=backend, n_jobs=jobs)
    if probabilities and not model._schema.classes:
        raise ValueError(f"--probabilities is for classifiers, and {model_file} is a regressor.")
    rows = ModelInput(source, model, keep or ())

    for name, (column, _) in zip(rows.names, rows.kinds, strict=False):
        if column.name != name:
            remark(f"Column {column.name!r} is read as the model's {name!r}.")

    def tables() -> Iterator[pa.Table]:
        for features, kept in rows:
            answers = _answers(model, features, probabilities)
            if clashes := kept.keys() & answers.keys():
                raise ValueError(f"Cannot keep {min(clashes)!r}: the output has such a column.")
            yield pa.table(kept | answers)

    with progress("Predicting") if output else nullcontext():
        n_rows = write_tables(tables(), output)
    for name, count in (+rows.unseen).items():
        remark(f"Categories of {name!r} unseen in training, read as missing: {count:,} rows.")
    if rows.blank:
        remark(f"Rows of empty cells, predicted to keep the rows in step: {rows.blank:,}.")
    if output:
        remark(f"Wrote {n_rows:,} predictions to {output}.")


def _answers(model: Any, features: pa.Table, probabilities: bool) -> dict[str, Any]:
    """The output's columns. With several outputs, each name has its output's number."""
    from gputree.data.targets import by_output, likeliest

    classes, n_outputs = model._schema.classes, model.n_outputs_
    suffixes = [f"_{output}" for output in range(n_outputs)] if n_outputs > 1 else [""]
    values = model._values(features) if features.num_rows else np.empty((0, model._forest.width))
    if not classes:
        return {f"prediction{s}": means for s, means in zip(suffixes, values.T, strict=True)}
    columns: dict[str, Any] = {}
    outputs = zip(
        suffixes, classes, likeliest(values, classes), by_output(values, classes), strict=True
    )
    for suffix, labels, numbers, shares in outputs:
        columns[f"prediction{suffix}"] = _as_arrow(labels).take(numbers)
        if probabilities:
            names = (f"probability{suffix}_{label}" for label in labels)
            columns.update(zip(names, shares.T, strict=True))
    return columns


def _as_arrow(labels: np.ndarray) -> pa.Array:
    """All the labels, so that every batch has one type. A list would lose a unit of nanoseconds."""
    return pa.array(labels if labels.dtype in ("M8[ns]", "m8[ns]") else labels.tolist())
