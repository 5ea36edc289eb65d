"""A file's rows in batches, each column read as the model's schema says and not as it looks."""

import datetime
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gputree.cli.cells import Kind, Selection, recode
from gputree.cli.files import is_parquet
from gputree.cli.kept_rows import Room
from gputree.cli.models import feature_names
from gputree.cli.notation import Notation, flags
from gputree.cli.source import FileColumn, Source, tidy
from gputree.cli.terminal import remark

_BATCH_CELLS = 1 << 22
_KINDS = {"number": Kind.NUMBER, "boolean": Kind.NUMBER, "date": Kind.DATE}


def source_for(model: Any, paths: Sequence[Path], given: dict[str, Any], room: Room) -> Source:
    """Read as the model's training file was, but for the options given."""
    known = {k: v for k, v in (model._fitted.notation or {}).items() if k in Notation._fields}
    if given.get("decimal", "") == known.get("thousands"):
        del known["thousands"]
    notation = Notation.of(known | given)
    used = {name: getattr(notation, name) for name in known if name not in given}
    if used and not is_parquet(paths[0]):
        remark(f"Remembered from training: {flags(used)}")  # before any error that it may cause
    return Source(paths, notation, feature_names(model), room)


def batch_rows(model: Any) -> int:
    return max(256, _BATCH_CELLS // (model.n_features_in_ + model._forest.width))


class ModelInput:
    """Of the rows so far, `unseen` counts unknown categories by column, and `blank` empty rows."""

    def __init__(
        self, source: Source, model: Any, extra: Sequence[tuple[FileColumn, Kind]]
    ) -> None:
        self.source, self.names, self.features = source, feature_names(model), model._schema.columns
        self.unseen, self.blank = Counter[str](), 0
        try:
            self.found = source.find(self.names)
        except ValueError as error:
            if model._schema.names is not None:
                raise
            raise ValueError(
                f"The model's columns have no names, so {source.name} needs a header that calls "
                f"them x0 to x{len(self.names) - 1}."
            ) from error
        kinds = [
            (c, kind_for(f, c)) for c, f in zip(self.found.values(), self.features, strict=True)
        ]
        self.selection = Selection(source, [*kinds, *extra])
        self.batch_rows = batch_rows(model)

    def __iter__(self) -> Iterator[tuple[pa.Table, list[pa.ChunkedArray]]]:
        """Each batch's features, and its `extra` columns."""
        matchers = {
            place: matcher(feature.levels)
            for place, feature in enumerate(self.features)
            if self.selection.kinds[place][1] is Kind.TEXT
        }
        for batch in self.selection.batches(self.batch_rows):
            cells = pa.table(batch).columns
            count = len(self.names)
            if all(column.null_count for column in cells[:count]):
                gaps = reduce(pc.and_, (column.is_null() for column in cells[:count]))
                self.blank += pc.sum(gaps).as_py()
            for place, level_of in matchers.items():
                texts = cells[place]
                cells[place] = recode(texts, level_of)
                if cells[place].null_count > texts.null_count:
                    gaps = texts.filter(cells[place].is_null())
                    strangers = recode(gaps, self.source.level_of)
                    self.unseen[self.names[place]] += len(gaps) - strangers.null_count
                if self.features[place].level_types == {int}:
                    cells[place] = _as_integers(cells[place], self.features[place].levels)
            yield pa.table(cells[:count], names=self.names), cells[count:]


def matcher(levels: Sequence[Any]) -> Callable[[str], str | None]:
    """A known level wins over a marker: NA stays a category if the model learned it as one."""
    exact = {str(level): str(level) for level in levels}
    tidied = {tidy(level): level for level in exact}
    return lambda text: exact.get(text, tidied.get(tidy(text)))


def kind_for(feature: Any, column: FileColumn) -> Kind:
    if feature.kind != "category":
        return _KINDS.get(feature.kind, Kind.STORED)
    types = feature.level_types
    if types <= {str}:
        return Kind.TEXT
    if column.stored != "varchar":
        return Kind.STORED
    if types == {int} and max(map(abs, feature.levels)) >= 2**53:
        return Kind.TEXT  # as floats, neighbouring ids would merge
    if types <= {int, float, bool}:
        return Kind.NUMBER
    if types == {datetime.datetime}:
        return Kind.DATE
    found = " and ".join(sorted(kind.__name__ for kind in types))
    raise ValueError(
        f"The model's categories of {column.name!r} are {found}, which text cannot be."
    )


def _as_integers(digits: pa.DictionaryArray, levels: Sequence[int]) -> pa.Array:
    return digits.dictionary_decode().cast(pa.int64() if levels[0] < 0 else pa.uint64())
