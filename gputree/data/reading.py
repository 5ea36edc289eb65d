"""How to read a table that comes as batches, so that it gives what it would give in memory.

One pass learns the schema. Balanced class weights take one before it, and columns of many levels
one after it, to sum their levels' targets.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputree.data.batches import Batch, Batches, with_only
from gputree.data.cells import Coded, read_coded
from gputree.data.containers import Container, align, check_table_shape, open_container
from gputree.data.encoding import blaming, encode_table, runs_of_letters, with_blurred
from gputree.data.evidence import Evidence, LevelTargets, Scale
from gputree.data.levels import check_levels, grouped, levels_of_rows
from gputree.data.outcomes import Outcomes, TargetReader
from gputree.data.precision import warn_of_rounded
from gputree.data.schema import BOOLEAN, CATEGORY, NUMBER, Column, Schema
from gputree.data.stand_ins import StandIns, View
from gputree.data.sums import ONE, RunningTally, Tally
from gputree.data.survey import Questions, Survey, survey_batch
from gputree.data.targets import MissingTargets, check_same_classes, settle_classes
from gputree.data.weights import balancing, check_class_weight
from gputree.kernels.table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Reading:
    schema: Schema
    n_outputs: int
    is_weighted: bool  # whether `read` gives weights
    total_weight: float  # as `weights.total_weight` gives it; the rows, without weights
    # In regression, the least target, and whether one is positive in a row that has weight.
    least_target: float
    has_positive_target: bool
    float_type: np.dtype  # of every table that it gives
    _targets: TargetReader
    _stand_ins: dict[int, StandIns]

    def read(self, batch: Batch) -> tuple[Table, np.ndarray, np.ndarray | None]:
        """The table, the targets as (rows, outputs), and the weights with `class_weight`."""
        table = self._encode(open_container(batch.X), batch.first_row, None)
        rows = self._targets.read(batch, table.n_rows)
        return table, rows.targets, rows.weights

    def left_out(self, batch: Batch, view: View) -> Table:
        """The table as `without_own_targets` gives it. It needs `out_of_bag=True`."""
        container = open_container(batch.X)
        evidence = self._targets.read(batch, container.n_rows).evidence
        return self._encode(container, batch.first_row, (evidence, view))

    def _encode(
        self, container: Container, first_row: int, left_out: tuple[Evidence, View] | None
    ) -> Table:
        # Levels are not checked again: one batch might warn or fail where the whole did not.
        def encode(cells: Coded, column: Column, feature: int) -> np.ndarray:
            levels = levels_of_rows(cells, column)
            if left_out and column.explained_by_grouping:
                levels = self._stand_ins[feature].of(levels, *left_out)
            return column.encoded.take(levels)

        table = encode_table(container, self.schema, "The model", first_row, encode)
        if table.float_type == self.float_type:
            return table
        return Table(tuple(block.astype(self.float_type, copy=False) for block in table.blocks))


def learn_reading(
    batches: Batches,
    *,
    categorical_features: Any,
    classify: bool,
    class_weight: Any,
    balance_by_weight: bool,
    schema: Schema | None,
    model: str,
    out_of_bag: bool,
) -> Reading:
    """`schema` is that of the trees that `warm_start` keeps. Text for `class_weight` balances."""
    n_rows = batches.n_rows
    check_table_shape((n_rows, getattr(batches, "n_features", 1)))
    targets = TargetReader(classify, class_weight if classify else None)
    if isinstance(targets.class_weight, str):
        targets = _balanced(batches, balance_by_weight)
    if schema is None:
        outcomes, survey, kinds = _survey(batches, targets, categorical_features)
    else:
        typed = {feature: column.kind for feature, column in schema.typed.items()}
        asked = Questions(n_rows, None, typed, NUMBER)
        outcomes, survey = _pass(batches, partial(_survey_one, targets, asked, schema, model))
    classes = settle_classes(outcomes.labels)
    if schema is not None and classify:
        check_same_classes(classes, schema.classes)
    if targets.class_weight is not None:
        check_class_weight(targets.class_weight, classes)
    outcomes.check_weights(n_rows)
    targets = targets._replace(labels=tuple(outcomes.labels))
    scale = outcomes.spread.scale(n_rows, tuple(map(len, classes)))
    if schema is None:
        schema = Schema(len(survey.letters), survey.names, _columns(survey, kinds), classes)
        large = [f for f, column in schema.categorical.items() if column.has_many_levels]
        found = _level_targets(batches, targets, scale, schema, large)
        schema = _completed(schema, survey, found)
    else:
        _check_levels(survey, schema)
        large = [f for f, column in schema.categorical.items() if column.explained_by_grouping]
        found = _level_targets(batches, targets, scale, schema, large if out_of_bag else [])
    return Reading(
        schema,
        outcomes.n_outputs,
        outcomes.weight is not None,
        float(n_rows) if outcomes.weight is None else outcomes.weight / ONE,
        outcomes.least_target,
        any(output.greatest > 0 for output in outcomes.spread.outputs),
        np.result_type(np.float32, *set(_letters(survey, schema).tolist())),
        targets,
        {
            feature: StandIns(sums)
            for feature, sums in found.items()
            if out_of_bag and schema.typed[feature].explained_by_grouping
        },
    )


class _Found(NamedTuple):
    """In one batch."""

    n_rows: int
    outcomes: Outcomes
    survey: Any  # a `Survey`, unless the pass is over the targets alone


def _pass(batches: Batches, look: Callable[[Batch], _Found]) -> tuple[Outcomes, Survey]:
    whole, n_rows, missing = None, 0, []
    for found in batches.each(partial(_or_missing, look)):
        if isinstance(found, MissingTargets):
            missing.append(found.args)
        elif whole is None:
            whole, n_rows = found, found.n_rows
        elif not missing:
            whole.outcomes.add(found.outcomes, n_rows)
            if whole.survey:
                whole.survey.add(found.survey, n_rows)
            n_rows += found.n_rows
    if missing:
        what, _, row = missing[0]
        raise MissingTargets(what, sum(count for _, count, _ in missing), row)
    if whole is None or n_rows != batches.n_rows:
        raise ValueError(
            f"X had {batches.n_rows:,} rows when they were counted, and {n_rows:,} when they were "
            "read. Did the table change?"
        )
    return whole.outcomes, whole.survey


def _or_missing(look: Callable[[Batch], _Found], batch: Batch) -> _Found | MissingTargets:
    """The error counts such rows in the whole table, so it waits for the end of the pass."""
    try:
        return look(batch)
    except MissingTargets as error:
        return MissingTargets(*error.args)  # without the traceback, which holds the batch


def _count_classes(by_weight: bool, batch: Batch) -> _Found:
    n_rows = open_container(batch.X).n_rows
    return _Found(n_rows, TargetReader(True).read(batch, n_rows).outcomes(by_weight), None)


def _balanced(batches: Batches, by_weight: bool) -> TargetReader:
    outcomes, _ = _pass(with_only(batches, ()), partial(_count_classes, by_weight))
    outcomes.check_weights(batches.n_rows)
    settle_classes(outcomes.labels)
    return TargetReader(True, list(map(balancing, outcomes.totals)), tuple(outcomes.labels))


def _survey_one(
    targets: TargetReader, asked: Questions, schema: Schema | None, model: str, batch: Batch
) -> _Found:
    container = open_container(batch.X)
    rows = targets.read(batch, container.n_rows)
    container = container if schema is None else align(container, schema, model)
    survey = survey_batch(container, batch.first_row, rows.weights, asked)
    return _Found(container.n_rows, rows.outcomes(), survey)


def _survey(
    batches: Batches, targets: TargetReader, categorical_features: Any
) -> tuple[Outcomes, Survey, dict[int, str]]:
    """With the columns' kinds. It passes again only if batches differ on one."""
    asked = Questions(batches.n_rows, categorical_features, {})
    while True:
        outcomes, survey = _pass(batches, partial(_survey_one, targets, asked, None, ""))
        kinds = survey.kinds(asked.rule)
        misread = {f: kind for f, kind in kinds.items() if not survey.seen[f].was_read_as(kind)}
        if not misread:
            return outcomes, survey, kinds
        asked = asked._replace(kinds={**asked.kinds, **misread})


def _columns(survey: Survey, kinds: dict[int, str]) -> dict[int, Column]:
    columns = {}
    for feature, kind in kinds.items():
        name, seen = survey.name(feature), survey.seen[feature]
        if kind == CATEGORY:
            assert seen.levels
            columns[feature] = seen.levels.describe(name)[0]
        elif kind != NUMBER:
            columns[feature] = Column(name, kind, zone=seen.zone)
    return columns


def _check_levels(survey: Survey, schema: Schema) -> None:
    for feature, column in schema.categorical.items():
        levels = survey.seen[feature].levels
        assert levels
        with blaming(column.name, feature):
            check_levels(levels.as_cells(), column, feature)


def _letters(survey: Survey, schema: Schema) -> np.ndarray:
    letters = survey.letters.copy()
    for feature, seen in survey.seen.items():
        if seen.kinds == {BOOLEAN} and not seen.is_settled and letters[feature] == "d":
            letters[feature] = "f"  # only a batch of gaps was wider
    letters[list(schema.categorical)] = [c.encoded.dtype.char for c in schema.categorical.values()]
    return letters


def _completed(schema: Schema, survey: Survey, found: dict[int, LevelTargets]) -> Schema:
    typed = schema.typed | {f: grouped(schema.typed[f], sums) for f, sums in found.items()}
    letters = _letters(survey, schema)
    warn_of_rounded([f for f in sorted(survey.rounded) if letters[f] != "d"], schema.names)
    origin = runs_of_letters(letters), survey.is_frame
    schema = Schema(schema.n_features, schema.names, typed, schema.classes, *origin)
    return with_blurred(schema, survey.sample(), 1)


def _level_targets(
    batches: Batches, targets: TargetReader, scale: Scale, schema: Schema, features: Sequence[int]
) -> dict[int, LevelTargets]:
    if not features:
        return {}
    columns = {feature: schema.typed[feature] for feature in features}
    if schema.names:
        batches = with_only(batches, [schema.names[feature] for feature in features])
    running: dict[tuple[int, int], RunningTally] = defaultdict(RunningTally)
    for tallies in batches.each(partial(_tally_one, targets, scale, columns)):
        for key, tally in tallies.items():
            running[key].add(tally)
    outputs = range(len(running) // len(columns))
    return {
        f: LevelTargets([running[f, k].total() for k in outputs], len(column.levels), scale)
        for f, column in columns.items()
    }


def _tally_one(
    targets: TargetReader, scale: Scale, columns: dict[int, Column], batch: Batch
) -> dict[tuple[int, int], Tally]:
    """By feature and output."""
    container = open_container(batch.X)
    result: dict[tuple[int, int], Tally] = {}
    evidence = targets.read(batch, container.n_rows).evidence
    for feature, column in columns.items():
        place = container.names.index(column.name) if container.names and column.name else feature
        levels = levels_of_rows(read_coded(container.vector(place)), column)
        result |= {(feature, k): tally for k, tally in enumerate(scale.tallies(levels, evidence))}
    return result
