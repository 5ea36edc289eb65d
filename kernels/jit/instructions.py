"""CPU operations that Numba has no word for. LLVM picks the best form for each processor."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gputree.kernels.jit.portable import compiles_to

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _load(_: Any, address: Any, dtype: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(builder.inttoptr(args[0], kind.as_pointer()), align=1)

    return dtype.instance_type(types.int64, dtype), build


@compiles_to(_load)
def load(address: int, dtype: Any) -> Any:
    """The number at an address, which need not be aligned."""
    return np.frombuffer(ctypes.string_at(int(address), np.dtype(dtype).itemsize), dtype)[0]


def _prefetch(_: Any, pointer: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        cast = builder.inttoptr if isinstance(pointer, types.Integer) else builder.bitcast
        builder.call(function, [cast(args[0], kind.args[0]), _I32(0), _I32(2), _I32(1)])

    return types.void(pointer), build


@compiles_to(_prefetch)
def prefetch(pointer: Any) -> None:
    """Start bringing a pointer's or an address's memory into the second-level cache."""


def _count_ones(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@compiles_to(_count_ones)
def count_ones(mask: int) -> int:
    return (int(mask) % 2**64).bit_count()


def _lowest_one(_: Any, mask: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), build


@compiles_to(_lowest_one)
def lowest_one(mask: int) -> int:
    """The place of the lowest set bit."""
    return (int(mask) & -int(mask)).bit_length() - 1


def _compare(_: Any, values: Any, value: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = count.literal_value
        kind = ir.VectorType(args[1].type, size)
        many = builder.load(builder.bitcast(args[0], kind.as_pointer()), align=1)
        one = builder.insert_element(kind(ir.Undefined), args[1], _I32(0))
        one = builder.shuffle_vector(one, one, ir.VectorType(_I32, size)([0] * size))
        test = builder.fcmp_ordered if values.dtype == types.float64 else builder.icmp_unsigned
        masks = [builder.bitcast(test(sign, many, one), ir.IntType(size)) for sign in ("<", "==")]
        return context.make_tuple(
            builder, signature.return_type, [builder.zext(mask, _I64) for mask in masks]
        )

    return types.UniTuple(types.int64, 2)(values, values.dtype, count), build


@compiles_to(_compare)
def compare(values: Any, value: Any, count: int) -> tuple[int, int]:
    """Bit masks of which of `count` integers or floats are below `value`, and equal to it."""
    many, bits = values.span(0, count), np.int64(1) << np.arange(count)
    return bits[many < value].sum(), bits[many == value].sum()


def _add_pair(_: Any, sums: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        pair = ir.VectorType(_I64, 2)(ir.Undefined)
        target = builder.bitcast(args[0], pair.type.as_pointer())
        for place, amount in enumerate(args[1:]):
            pair = builder.insert_element(pair, amount, _I32(place))
        builder.store(builder.add(builder.load(target, align=8), pair), target, align=8)

    return types.void(sums, types.int64, types.int64), build


@compiles_to(_add_pair)
def add_pair(sums: Any, first: int, second: int) -> None:
    """Add to two neighbouring int64s, in one instruction."""
    sums.span(0, 2)[:] += first, second


def _copy_bytes(_: Any, target: Any, source: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.VectorType(ir.IntType(8), count.literal_value).as_pointer()
        target, source = (builder.bitcast(pointer, kind) for pointer in args[:2])
        builder.store(builder.load(source, align=1), target, align=1)

    return types.void(target, source, count), build


@compiles_to(_copy_bytes)
def copy_bytes(target: Any, source: Any, count: int) -> None:
    """A constant number of them."""
    target.span(0, count)[:] = source.span(0, count)
