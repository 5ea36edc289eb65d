"""`gputree predict`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import pyarrow as pa
from typer import Option

import gputree as gt
from gputree.cli import options
from gputree.cli.answers import Answers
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
    quantiles: Annotated[
        str | None,
        Option(metavar="Q,Q...", help="Add these quantiles of a quantile forest, as in 0.05,0.95."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each feature's contribution: its SHAP value.")
    ] = False,
    explain_class: Annotated[
        str | None,
        Option(metavar="LABEL", help="Explain this class.", show_default="the predicted one"),
    ] = None,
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
    asked = Answers(model, probabilities, quantiles, explain, explain_class)
    rows = ModelInput(source, model, keep or ())
    if asked.explained not in (None, model):
        remark("Quantiles have no contributions, so these explain the column `mean`.")

    for name, (column, _) in zip(rows.names, rows.kinds, strict=False):
        if column.name != name:
            remark(f"Column {column.name!r} is read as the model's {name!r}.")

    def tables() -> Iterator[pa.Table]:
        for features, kept in rows:
            step = asked.most_rows or max(1, len(features))
            for start in range(0, max(1, len(features)), step):
                answers = asked.columns(features.slice(start, step))
                if clashes := kept.keys() & answers.keys():
                    raise ValueError(f"Cannot keep {min(clashes)!r}: the output has such a column.")
                yield pa.table({name: c.slice(start, step) for name, c in kept.items()} | answers)

    with progress("Predicting") if output else nullcontext():
        n_rows = write_tables(tables(), output)
    for name, count in (+rows.unseen).items():
        remark(f"Categories of {name!r} unseen in training, read as missing: {count:,} rows.")
    if rows.blank:
        remark(f"Rows of empty cells, predicted to keep the rows in step: {rows.blank:,}.")
    if output:
        remark(f"Wrote {n_rows:,} predictions to {output}.")
