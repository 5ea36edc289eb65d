"""What a model knows of X and y: each column's name and kind, the levels, and the labels.

Dates are microseconds since 1970 in UTC, and durations are microseconds. A categorical column
holds what `kernels.table.Table` says.
"""

import dataclasses
import datetime as dt
import math
import zoneinfo
from functools import cached_property
from typing import Any

import numpy as np

from gputree.kernels.table import LEVEL_SPACING, MAX_GROUPS

NUMBER, BOOLEAN, DATE, DURATION, CATEGORY = KINDS = (
    "number",
    "boolean",
    "date",
    "duration",
    "category",
)
EPOCH = dt.datetime(1970, 1, 1)


class UnseenLevelWarning(UserWarning):
    """A value that the model was not fitted on, in a column whose levels had seemed complete."""


def find_zone(name: str) -> dt.tzinfo | None:
    """None for a bare offset, and for a zone that this machine lacks."""
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return None


class _Fields:
    def __getstate__(self) -> dict[str, Any]:
        """Leave out what is cached."""
        return {name: getattr(self, name) for name in vars(type(self))["__dataclass_fields__"]}


@dataclasses.dataclass(frozen=True, eq=False)
class Column(_Fields):
    name: str | None = None
    kind: str = NUMBER
    # Sorted Python values: str, bytes, bool, int, float, naive datetime (UTC) or timedelta.
    levels: tuple[Any, ...] = ()
    groups: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint8))
    # The share of the impurity that grouping levels by their targets would explain by chance.
    explained_by_grouping: float = 0.0
    zone: str | None = None  # the time zone in which a date is shown
    is_closed: bool = False  # whether training gave no reason to expect further levels

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max(initial=0)) + 1

    @cached_property
    def encoded(self) -> np.ndarray:
        """Each level as a table holds it, and one past the levels, a missing value."""
        values = np.append(self.groups, np.nan)
        if self.has_many_levels:
            values += LEVEL_SPACING * np.arange(len(values))
        return values.astype(np.float32) if LEVEL_SPACING * len(self.levels) <= 2**24 else values

    @property
    def has_many_levels(self) -> bool:
        """If so they share groups, and a split may also part them by their sorted order."""
        return len(self.levels) > MAX_GROUPS

    @cached_property
    def level_numbers(self) -> dict[Any, int]:
        return {level: number for number, level in enumerate(self.levels)}

    @cached_property
    def encoded_levels(self) -> dict[Any, float]:
        return dict(zip(self.levels, self.encoded.tolist(), strict=False))

    @cached_property
    def level_types(self) -> set[type]:
        return set(map(type, self.levels))

    def levels_in(self, sent_left: np.ndarray) -> list[Any]:
        """The levels that a split sends left, given its row of `Forest.sets`."""
        bits = np.unpackbits(sent_left.astype("<u4").view(np.uint8), count=256, bitorder="little")
        return [self.levels[number] for number in np.flatnonzero(bits[self.groups])]

    def show(self, threshold: float, decimals: int | None = None) -> str:
        """A threshold as the user would write it: a level, a date, a duration or a number."""
        if self.kind == CATEGORY:  # the last level on the left
            return repr(
                self.levels[int(np.clip(threshold // LEVEL_SPACING, 0, len(self.levels) - 1))]
            )
        if self.kind in (DATE, DURATION) and math.isfinite(threshold):
            try:
                return self._show_time(dt.timedelta(microseconds=math.floor(threshold)))
            except OverflowError:  # past the year 9999
                return f"{threshold!r} microseconds"
        return repr(float(threshold)) if decimals is None else f"{threshold:.{decimals}f}"

    def _show_time(self, span: dt.timedelta) -> str:
        if self.kind == DURATION:
            return f"-{-span}" if span.days < 0 else str(span)
        if self.zone is None:
            return str(EPOCH + span).removesuffix(" 00:00:00")
        moment = (EPOCH + span).replace(tzinfo=dt.UTC)
        return str(moment.astimezone(find_zone(self.zone) or dt.UTC))


@dataclasses.dataclass(frozen=True, eq=False)
class Schema(_Fields):
    n_features: int
    names: tuple[str, ...] | None = None
    # By feature, the columns that are not plain numbers: a wide array needs no object a column.
    typed: dict[int, Column] = dataclasses.field(default_factory=dict)
    classes: tuple[np.ndarray, ...] = ()  # each output's sorted labels; empty for regression
    # The dtypes in which the kernels read the fitted table, as runs of (features, NumPy's name).
    dtype_runs: tuple[tuple[int, str], ...] = ()
    from_frame: bool = False  # whether X came at fit as columns, and not as one array
    blurred: tuple[int, ...] = ()  # the features whose fitted values float32 would merge

    @property
    def dtypes(self) -> list[np.dtype]:
        runs = self.dtype_runs or ((self.n_features, "float64"),)
        return [dtype for count, name in runs for dtype in [np.dtype(name)] * count]

    def column(self, feature: int) -> Column:
        return self.typed.get(feature) or Column(self.names[feature] if self.names else None)

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(map(self.column, range(self.n_features)))

    @cached_property
    def categorical(self) -> dict[int, Column]:
        return {f: column for f, column in self.typed.items() if column.kind == CATEGORY}

    @property
    def timed(self) -> tuple[int, ...]:
        return tuple(f for f, column in self.typed.items() if column.kind in (DATE, DURATION))

    @cached_property
    def is_numeric(self) -> bool:
        """Whether an array of numbers is the kernels' table as it stands."""
        return all(column.kind == BOOLEAN for column in self.typed.values())

    def matches(self, other: "Schema") -> bool:
        """Whether trees with either schema read X, and number the labels, alike."""

        def meaning(schema: Schema) -> Any:
            typed = {f: (c.kind, c.levels, c.groups.tobytes()) for f, c in schema.typed.items()}
            return schema.n_features, schema.names, typed, [c.tolist() for c in schema.classes]

        return meaning(self) == meaning(other)
