"""Machine operations that Numba has no word for. LLVM picks the best form for each processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _flat_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_flat_type, kind)], kind.instance_class)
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


@intrinsic
def pointers(_: Any, value: Any) -> Any:
    """An array as a flat pointer, or a named tuple with all its arrays so."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _flat_value(context, builder, value, args[0])

    return _flat_type(value)(value), build


@intrinsic
def load(_: Any, address: Any, dtype: Any) -> Any:
    """The number at an address, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(builder.inttoptr(args[0], kind.as_pointer()), align=1)

    return dtype.instance_type(types.int64, dtype), build


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        cast = builder.inttoptr if isinstance(pointer, types.Integer) else builder.bitcast
        builder.call(function, [cast(args[0], kind.args[0]), _I32(0), _I32(3), _I32(1)])

    return types.void(pointer), build


@intrinsic
def count_ones(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_one(_: Any, mask: Any) -> Any:
    """The place of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(
        args[0], cgutils.true_bit
    )


@intrinsic(prefer_literal=True)
def compare(_: Any, values: Any, value: Any, count: Any) -> Any:
    """Bit masks of which of `count` uint8 or float64 values are below `value`, and equal to it."""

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


@intrinsic
def add_pair(_: Any, sums: Any, amounts: Any) -> Any:
    """Add two neighbouring int64s to two others, in one instruction."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        kind = ir.VectorType(_I64, 2).as_pointer()
        target, source = (builder.bitcast(pointer, kind) for pointer in args)
        total = builder.add(builder.load(target, align=8), builder.load(source, align=8))
        builder.store(total, target, align=8)

    return types.void(sums, amounts), build
