"""Inside kernels an array is a flat pointer: it costs one register, and no check of an index."""

import operator
import threading
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from gputree.kernels.jit.portable import compiles_to

_lock = threading.Lock()


class Pointer:
    """A pointer in uncompiled kernels. It refuses to reach outside the array that it came from."""

    def __init__(self, array: np.ndarray, offset: int = 0) -> None:
        self.array, self.offset = array, offset

    def span(self, start: int, count: int) -> np.ndarray:
        start = self.offset + operator.index(start)
        if start < 0 or start + count > len(self.array):
            raise IndexError(f"a kernel reached item {start} of an array of {len(self.array)}")
        return self.array[start : start + count]

    def __getitem__(self, index: int) -> Any:
        value = self.span(index, 1)[0]
        is_narrow = self.array.dtype.kind in "iu" and self.array.itemsize < 8
        return np.int64(value) if is_narrow else value  # as Numba widens

    def __setitem__(self, index: int, value: Any) -> None:
        self.span(index, 1)[:] = np.asarray(value)


class _Record(types.NamedTuple):
    """A record of pointers and numbers."""

    def __hash__(self) -> int:
        return hash(self.name)  # Numba's would walk all its fields, at every look-up


@register_model(_Record)
class _PassedWhole(models.TupleModel):
    """Numba would spell out every field at every call, which is slow to compile."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


def _flat_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return _Record([*map(_flat_type, kind)], kind.instance_class)
    return kind


def _flat_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("kernels take contiguous arrays")
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        flat = [_flat_value(context, builder, *member) for member in members]
        return context.make_tuple(builder, _flat_type(kind), flat)
    return value


def _pointers(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _flat_value(context, builder, value, args[0])

    return _flat_type(value)(value), build


@compiles_to(_pointers)
def pointers(value: Any) -> Any:
    """An array as a pointer, or a record with all its arrays so. For the CPU's kernels."""
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise TypeError("kernels take contiguous arrays")
        return Pointer(value.reshape(-1))
    return value._make(map(pointers, value)) if hasattr(value, "_make") else value


def _at(_: Any, pointer: Any, index: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.gep(args[0], args[1:])

    return pointer(pointer, types.int64), build


@compiles_to(_at)
def at(pointer: Any, index: int) -> Any:
    """The pointer to an item."""
    return Pointer(pointer.array, pointer.offset + operator.index(index))


def atomic(operation: str) -> Any:
    """The definition of an intrinsic that updates an item, and returns its old value."""

    def define(_: Any, pointer: Any, value: Any) -> Any:
        def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, *args, "monotonic")

        return pointer.dtype(pointer, pointer.dtype), build

    return define


@compiles_to(atomic("add"))
def atomic_add(pointer: Any, amount: int) -> int:
    """Returns the old value."""
    with _lock:
        old = pointer[0]
        pointer[0] = old + amount
    return old
