"""Targets as growth takes them, and class shares back as labels."""

from collections.abc import Sequence, Sized
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from gputree.backends import array_module, to_host
from gputree.data.cells import distinct, read_cells, read_coded
from gputree.data.containers import Vector, as_frame, as_vector
from gputree.data.ordering import put_in_order
from gputree.data.schema import BOOLEAN, NUMBER
from gputree.data.values import BLANK, TEXT, is_missing, kind_of, objects, plain, plain_values
from gputree.kernels.table import MAX_CLASSES, Array

_NUMBERS = {bool, int, float, *(np.dtype(code).type for code in "?bhilqBHILQfd")}


def read_numbers(y: Any, n_rows: int) -> np.ndarray:
    """Regression targets: (rows, outputs) of finite float64."""
    columns, outputs = [], split_outputs(y, n_rows)
    if type(y) is np.ndarray and y.ndim == 2 and y.dtype == np.float64 and np.isfinite(y).all():
        return y  # with many outputs, a copy could outweigh the model
    for output in outputs:
        given = read_cells(output)
        try:
            cells = put_in_order(given)
        except ValueError:
            raise ValueError(
                "y holds text, but a regressor needs numbers. Use a classifier for labels."
            ) from None
        if cells.kind not in (NUMBER, BOOLEAN, BLANK):
            raise ValueError(f"y holds {cells.kind}s. Turn them into numbers, such as seconds.")
        _refuse_rows(~np.isfinite(cells.data), "a missing (NaN) or infinite target")
        columns.append(cells.data.astype(np.float64, copy=False))
    return _side_by_side(columns)


def learn_classes(y: Any, n_rows: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """Each output's sorted labels, and (rows, outputs) positions among them."""
    labels, numbers = find_labels(y, n_rows)
    return settle_classes(labels), numbers


def find_labels(y: Any, n_rows: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """`learn_classes` for one batch, before what only the labels of all batches can settle."""
    labels, numbers = zip(*map(_labels, split_outputs(y, n_rows)), strict=True)
    return labels, _side_by_side(numbers)


def join_labels(known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One output's labels in two sets of batches: all of them, and each set's positions there."""
    kinds = {known.dtype.kind, new.dtype.kind}
    if len(kinds) > 1 and not (kinds <= set("biuf") and kinds != set("iu")):
        known, new = _as_objects(known), _as_objects(new)
    labels, numbers = _labels(np.concatenate([known, new]))
    if len(labels) > MAX_CLASSES:
        settle_classes([labels])
    return labels, numbers[: len(known)], numbers[len(known) :]


def settle_classes(labels: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Each output's classes, from its labels in the whole table."""
    classes = tuple(map(_settled, labels))
    if (total := sum(map(len, classes))) > MAX_CLASSES:
        raise _too_many_classes(total)
    return classes


def check_same_classes(classes: Sequence[np.ndarray], fitted: Sequence[np.ndarray]) -> None:
    check_outputs(len(classes), len(fitted))
    for new, old in zip(classes, fitted, strict=True):
        if not np.array_equal(new, old):
            raise ValueError(
                f"warm_start needs the classes of the first fit, {old}, but y has {new}. "
                "Set warm_start=False to start again."
            )


def number_labels(y: Any, n_rows: int, classes: Sequence[np.ndarray]) -> np.ndarray:
    """(rows, outputs) positions among a model's classes, and -1 for any other label."""
    found, numbers = learn_classes(y, n_rows)
    check_outputs(len(found), len(classes))
    columns = []
    for given, known, column in zip(found, classes, numbers.T, strict=True):
        new, old = plain_values(list(given)), plain_values(list(known))
        if (kind_of(set(map(type, new))) == TEXT) != (kind_of(set(map(type, old))) == TEXT):
            raise ValueError(f"y has labels like {new[0]!r}, but the model's are like {old[0]!r}.")
        index = {label: number for number, label in enumerate(old)}
        columns.append(np.array([index.get(label, -1) for label in new]).take(column))
    return _side_by_side(columns)


def check_outputs(given: int, fitted: int) -> None:
    if given != fitted:
        raise ValueError(f"y has {given} output(s), but the model was fitted on {fitted}.")


def by_output(values: Array, classes: Sequence[Sized]) -> list[Array]:
    """Each output's class shares, from those of all the outputs side by side."""
    if len(classes) == 1:
        return [values]
    ends = np.cumsum([len(labels) for labels in classes]).tolist()
    return [values[..., end - len(labels) : end] for end, labels in zip(ends, classes, strict=True)]


def likeliest(values: Array, classes: Sequence[Sized]) -> list[Array]:
    """Each output's class numbers. A tie goes to the first class."""
    # With two classes a comparison is several times faster than argmax, and breaks ties alike.
    return [
        (shares[:, 1] > shares[:, 0]).view(np.uint8) if shares.shape[1] == 2 else shares.argmax(1)
        for shares in by_output(values, classes)
    ]


def labels_of(numbers: Sequence[Array], classes: Sequence[np.ndarray]) -> Array:
    """Each output's class numbers as labels. Numeric labels stay on the numbers' device."""
    xp = array_module(numbers[0])
    if xp is not np and not all(labels.dtype.kind in "biuf" for labels in classes):
        xp, numbers = np, [to_host(column) for column in numbers]
    if len(classes) == 1:
        return xp.asarray(classes[0]).take(numbers[0])
    if len({labels.dtype.kind for labels in classes}) > 1:
        # One dtype for them all would turn some labels into others.
        xp, numbers = np, [to_host(column) for column in numbers]
        classes = list(map(_as_objects, classes))
    return xp.stack([xp.asarray(c).take(n) for c, n in zip(classes, numbers, strict=True)], 1)


class SparseTargetError(TypeError, ValueError):
    """scikit-learn's trees raise the one, and its forests the other."""


class MissingTargets(ValueError):
    """Its arguments are what is wrong, in how many rows, and the first of them."""

    def __str__(self) -> str:
        return "y has {} in {:,} row(s), first in row {}. Drop those rows.".format(*self.args)


def split_outputs(y: Any, n_rows: int) -> list[Vector]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise SparseTargetError("A sparse y is not supported: pass y.toarray().")
    if (frame := as_frame(y)) is not None:
        shape, outputs = frame.shape, list(frame.iter_columns())
    else:
        y = as_vector(y, "y")
        y = y if isinstance(y, (nw.Series, np.ndarray)) else to_host(y)
        shape = y.shape
        outputs = list(y.T) if len(shape) == 2 else [y]
    if len(shape) not in (1, 2) or not outputs:
        raise ValueError(f"y must have shape (rows,) or (rows, outputs), not {shape}.")
    if shape[0] != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but y has {shape[0]:,}.")
    return outputs


def _labels(output: Vector) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(output, nw.Series):
        dtype = output.dtype
        simple = dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean
        if (simple or dtype.is_temporal()) and not getattr(dtype, "time_zone", None):
            _refuse_rows(output.is_null().to_numpy(), "a missing label")
            output = output.to_numpy()
    if type(output) is np.ndarray and output.dtype.kind in "biufcmM":
        classes, numbers = distinct(output)
        if classes[-1] != classes[-1]:
            _refuse_rows(output != output, "a missing label (NaN)")
        return classes, numbers
    return _coded_labels(output)


def _settled(classes: np.ndarray) -> np.ndarray:
    if (
        classes.dtype == object
        and len(set(map(type, classes))) == 1
        and type(classes[0]) in _NUMBERS
    ):
        # Metrics refuse numbers that are held as objects; but none may be rounded.
        typed = np.array(classes.tolist())
        if typed.dtype.kind != "f" or not isinstance(classes[0], int):
            classes = typed
    if (
        classes.dtype.kind == "f"
        and not (whole := np.isfinite(classes) & (classes == np.floor(classes))).all()
    ):
        raise ValueError(
            f"Unknown label type: continuous. y holds {classes[~whole][0]}, and a classifier's "
            "numeric labels must be whole. Use a regressor, or turn the labels into text."
        )
    return classes


def _coded_labels(output: Vector) -> tuple[np.ndarray, np.ndarray]:
    cells = read_coded(output)
    codes, values, used = cells.codes, cells.values, np.flatnonzero(cells.counts).tolist()
    missing = [code for code in used if is_missing(values[code])]
    if missing or cells.counts.sum() < len(codes):
        _refuse_rows(np.isin(codes, [-1, *missing]), "a missing label")
    if len(used) > MAX_CLASSES:
        raise _too_many_classes(len(used))
    try:
        used.sort(key=values.__getitem__)
    except TypeError:
        used.sort(key=lambda code: (type(plain(values[code])).__name__, plain(values[code])))
    numbers = np.zeros(len(values), np.int32)
    numbers[used] = np.arange(len(used))
    classes = objects([values[code] for code in used])
    if isinstance(output, np.ndarray) and output.dtype.kind != "O":
        classes = classes.astype(output.dtype)
    return classes, numbers.take(np.asarray(codes))


def _as_objects(labels: np.ndarray) -> np.ndarray:
    return objects(list(labels)) if labels.dtype.kind in "mM" else labels.astype(object)


def _side_by_side(columns: Sequence[np.ndarray]) -> np.ndarray:
    return columns[0][:, None] if len(columns) == 1 else np.stack(columns, 1)


def _refuse_rows(bad: np.ndarray, what: str) -> None:
    if bad.any():
        raise MissingTargets(what, np.count_nonzero(bad), int(bad.argmax()))


def _too_many_classes(count: int) -> ValueError:
    return ValueError(
        f"y has {count:,} classes or more, and the limit is {MAX_CLASSES:,}. If it is a quantity, "
        "use a regressor."
    )
