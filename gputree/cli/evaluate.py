"""`gputree evaluate`."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typer import Option

import gputree as gt
from gputree.cli import options, report, scores
from gputree.cli.cells import Kind, Selection
from gputree.cli.kept_rows import Room
from gputree.cli.model_input import ModelInput, batch_rows, kind_for, matcher, source_for
from gputree.cli.source import Source
from gputree.cli.terminal import progress, say
from gputree.data.schema import CATEGORY, NUMBER, Column
from gputree.data.values import plain_values


@options.grouped(notation=options.notation)
def evaluate(
    model_file: options.ModelFile,
    files: options.DataFiles,
    notation: dict[str, Any],
    target: Annotated[
        str | None, Option("--target", "-t", help="The true values.", show_default="as in training")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    backend: options.PredictingBackend = "auto",
    jobs: options.Jobs = None,
    temp_folder: options.TempFolder = None,
) -> None:
    """Score a model on a labelled file, beside a baseline."""
    model = gt.load(model_file).set_params(backend=backend, n_jobs=jobs)
    if model.n_outputs_ > 1:
        raise ValueError(f"evaluate scores one output, and {model_file} has {model.n_outputs_}.")
    if not (target := target or model._fitted.target):
        raise ValueError(f"{model_file} does not know its target's name. Pass --target.")
    with Room(parent=temp_folder) as room, progress("Scoring"):
        source = source_for(model, files, notation, room)
        truth = _Truth(source, model, target)
        rows = ModelInput(source, model, truth.kinds)
        found = scores.of_model(model, truth.beside(rows), truth.alone(batch_rows(model)))
    if rows.selection.ends_with_totals:
        raise ValueError(f"{source.name} ends with a row of totals. Delete that row.")
    report.remark_on_input(rows)
    if as_json:
        found = {"target": target, **found, "rows_without_target": truth.n_missing}
        print(json.dumps(found, indent=2, allow_nan=False))
        return
    say(f"Scored {found['rows']:,} rows of {source.name} against {target!r}.")
    if truth.n_missing:
        say(f"Rows without a target left out: {truth.n_missing:,}.")
    report.say_scores("Test", found, "")


class _Truth:
    """The target column, as `scores.of_model` takes it. Rows without one are left out."""

    def __init__(self, source: Source, model: Any, name: str) -> None:
        self.source, self.n_missing, column = source, 0, source.find([name])[name]
        self.labels = tuple(plain_values(list(model.classes_))) if model._schema.classes else ()
        self.kind = kind_for(Column(name, CATEGORY if self.labels else NUMBER, self.labels), column)
        self.kinds = [(column, self.kind)]
        self._match = matcher(self.labels)
        keys = map(str, self.labels) if self.kind is Kind.TEXT else self.labels
        self._places = {key: place for place, key in enumerate(keys)}

    def beside(self, rows: ModelInput) -> Iterator[tuple[pa.Table, np.ndarray]]:
        for features, [cells] in rows:
            values = self._values(cells)
            known = ~np.isnan(values)
            self.n_missing += len(known) - int(known.sum())
            values = values[known].astype(np.intp if self.labels else float)
            yield features if known.all() else features.filter(known), values

    def alone(self, n_rows: int) -> Iterator[np.ndarray]:
        for batch in Selection(self.source, self.kinds).batches(n_rows):
            values = self._values(batch[0])
            yield values[~np.isnan(values)]

    def _values(self, cells: Any) -> np.ndarray:
        """NaN for a gap."""
        if not self.labels:
            values = cells.to_numpy(zero_copy_only=False).astype(float)
            if np.isinf(values).any():
                raise ValueError(f"{self.source.name} has an infinite target.")
            return values
        distinct = pc.unique(cells)
        places = np.array([self._place(value) for value in distinct.to_pylist()], float)
        return places[np.asarray(pc.index_in(cells, distinct))]

    def _place(self, value: Any) -> float:
        if self.kind is Kind.TEXT and value is not None:
            known = self._match(value)
            value = self.source.level_of(value) if known is None else known
        return np.nan if value is None or value != value else self._places.get(value, -1)
