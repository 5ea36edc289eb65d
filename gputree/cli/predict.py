"""`gputree predict`."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from typer import Option

import gputree as gt
from gputree.cli import options, report
from gputree.cli.answers import Answers
from gputree.cli.cells import Kind
from gputree.cli.kept_rows import Room
from gputree.cli.model_input import ModelInput, source_for
from gputree.cli.output import check_output, write_tables
from gputree.cli.terminal import progress, remark


@options.grouped(notation=options.notation)
def predict(
    model_file: options.ModelFile,
    files: options.DataFiles,
    notation: dict[str, Any],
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
    backend: options.PredictingBackend = "auto",
    jobs: options.Jobs = None,
    temp_folder: options.TempFolder = None,
) -> None:
    """Write a prediction for each row of a file, in the file's order."""
    model = gt.load(model_file).set_params(backend=backend, n_jobs=jobs)
    asked = Answers(model, probabilities, quantiles, explain, explain_class)
    with Room(parent=temp_folder) as room:
        source = source_for(model, files, notation, room)
        if output:
            check_output(output, model_file, *source.files)
        kept = list(dict.fromkeys(source.find(keep or ()).values()))
        rows = ModelInput(source, model, [(column, Kind.STORED) for column in kept])
        if asked.explained not in (None, model):
            remark("Quantiles have no contributions, so these explain the column `mean`.")
        with progress("Predicting") if output else nullcontext():
            n_rows = write_tables(_tables(rows, [column.name for column in kept], asked), output)
    report.remark_on_input(rows)
    if rows.blank:
        remark(f"Rows of empty cells, predicted to keep the rows in step: {rows.blank:,}.")
    if rows.selection.ends_with_totals:
        remark("The last row holds totals, and is predicted to keep the rows in step.")
    if output:
        remark(f"Wrote {n_rows:,} predictions to {output}.")


def _tables(rows: ModelInput, names: list[str], asked: Answers) -> Iterator[pa.Table]:
    for features, kept in rows:
        step = asked.most_rows or max(1, len(features))
        for start in range(0, max(1, len(features)), step):
            answers = asked.columns(features.slice(start, step))
            if clashes := answers.keys() & names:
                raise ValueError(f"Cannot keep {min(clashes)!r}: the output has such a column.")
            copied = {name: c.slice(start, step) for name, c in zip(names, kept, strict=True)}
            yield pa.table(copied | answers)
