"""The targets and weights of batches: how one is read, and what all of them come to."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gputree.data.batches import Batch
from gputree.data.evidence import Evidence, Spread, spread_of
from gputree.data.sums import exact_sums
from gputree.data.targets import (
    MissingTargets,
    find_labels,
    join_labels,
    read_numbers,
    settle_classes,
)
from gputree.data.weights import (
    OWN,
    WEIGHED,
    as_weights,
    check_heaviest,
    class_totals,
    heaviest_of,
    times_factors,
)
from gputree.kernels.table import MAX_CLASSES


@dataclasses.dataclass
class Outcomes:
    n_outputs: int
    labels: list[np.ndarray]  # for each output; none in regression
    totals: list[np.ndarray]  # the `class_totals` of those labels, if they were asked for
    heaviest: float | None  # of the user's own weights
    weight: int | None  # the `exact_sums` of the final weights
    spread: Spread
    least_target: float

    def add(self, other: "Outcomes", first_row: int) -> None:
        if self.n_outputs != other.n_outputs or (self.heaviest is None) != (other.heaviest is None):
            raise ValueError(
                f"The batch that starts at row {first_row:,} differs from the first in its number "
                "of outputs, or in whether it has sample_weight."
            )
        for output, labels in enumerate(other.labels):
            self.labels[output], old, new = join_labels(self.labels[output], labels)
            if self.totals:
                totals = np.zeros(len(self.labels[output]), object)
                np.add.at(totals, old, self.totals[output])
                np.add.at(totals, new, other.totals[output])
                self.totals[output] = totals
        if self.heaviest is not None and other.heaviest is not None:
            self.heaviest = max(self.heaviest, other.heaviest)
        if self.weight is not None and other.weight is not None:
            self.weight += other.weight
        self.spread = self.spread.merged(other.spread)
        self.least_target = min(self.least_target, other.least_target)

    def check_weights(self, n_rows: int) -> None:
        if self.heaviest is not None:
            check_heaviest(self.heaviest, n_rows, OWN)
        check_heaviest(self.spread.heaviest, n_rows, WEIGHED)


class Rows(NamedTuple):
    labels: tuple[np.ndarray, ...]
    targets: np.ndarray  # for a classifier, positions in `labels`
    own_weights: np.ndarray | None
    weights: np.ndarray | None

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.targets, tuple(map(len, self.labels)), self.weights)

    def outcomes(self, totals_by_weight: bool | None = None) -> Outcomes:
        labels, targets, own, weights = self
        totals = []
        if totals_by_weight is not None:
            totals = class_totals(labels, targets, own if totals_by_weight else None)
        if sum(map(len, labels)) > MAX_CLASSES:
            settle_classes(labels)
        return Outcomes(
            targets.shape[1],
            list(labels),
            totals,
            None if own is None else float(own.max()),
            None if weights is None else exact_sums(weights)[0],
            spread_of(self.evidence),
            0.0 if labels else float(targets.min()),
        )


class TargetReader(NamedTuple):
    classify: bool
    class_weight: Any = None  # dicts, or with `labels` an array of factors for each output
    labels: tuple[np.ndarray, ...] = ()  # of the whole table, once a pass has found them

    def read(self, batch: Batch, n_rows: int) -> Rows:
        own = None
        if batch.sample_weight is not None:
            own = as_weights(batch.sample_weight, n_rows)
            heaviest_of(own, OWN, batch.first_row)
        try:
            if not self.classify:
                return Rows((), read_numbers(batch.y, n_rows), own, own)
            labels, targets = find_labels(batch.y, n_rows)
        except MissingTargets as error:
            what, count, row = error.args
            raise MissingTargets(what, count, batch.first_row + row) from None
        if self.labels:
            outputs = zip(self.labels, labels, targets.T, strict=True)
            labels, targets = self.labels, np.stack([_renumbered(*one) for one in outputs], 1)
        if self.class_weight is None:
            return Rows(labels, targets, own, own)
        weights = times_factors(self.class_weight, labels, targets, own)
        heaviest_of(weights, WEIGHED, batch.first_row)
        return Rows(labels, targets, own, weights)


def _renumbered(known: np.ndarray, labels: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    joined, _, places = join_labels(known, labels)
    if len(joined) > len(known):
        raise ValueError("y has a label that it lacked on an earlier pass. Did the table change?")
    return places.astype(np.int32).take(numbers)
