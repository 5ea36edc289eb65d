"""Eight numbers as one value, for CPU loops that the compiler would not vectorise by itself.

Operators work on each number, and spread a plain one, so shared arithmetic takes vectors as it
is. LLVM splits them to fit the processor. Uncompiled, they are NumPy arrays.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.imputils import lower_builtin
from numba.extending import models, register_model, type_callable

from gputree.kernels.jit.portable import compiles_to

SIZE = 8
Vector = Any
_I32 = ir.IntType(32)
_ELEMENTS = {
    types.boolean: ir.IntType(1),
    types.int64: ir.IntType(64),
    types.float64: ir.DoubleType(),
}
# The instruction for integers and flags, and the one for floats.
_ARITHMETIC = {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: (None, "fdiv"),
    operator.and_: ("and_", None),
    operator.or_: ("or_", None),
}
_COMPARISONS = {operator.le: "<=", operator.ge: ">=", operator.gt: ">", operator.eq: "=="}


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


def _machine_type(dtype: Any) -> Any:
    return ir.VectorType(_ELEMENTS[dtype], SIZE)


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _machine_type(kind.dtype))


def _dtype_of(*kinds: Any) -> Any:
    """The first vector's, or else the first number's."""
    vector = next((kind for kind in kinds if isinstance(kind, _Vector)), None)
    return vector.dtype if vector else types.unliteral(kinds[0])


def _spread(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    if isinstance(kind, _Vector):
        assert kind.dtype == dtype, f"{kind} meets a vector of {dtype}"
        return value
    number = context.cast(builder, value, kind, dtype)
    first = builder.insert_element(_machine_type(dtype)(ir.Undefined), number, _I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_I32, SIZE)([0] * SIZE))


def _declare(operation: Any) -> None:
    def result(left: Any, right: Any) -> Any:
        if not (isinstance(left, _Vector) or isinstance(right, _Vector)):
            return None
        return _Vector(types.boolean if operation in _COMPARISONS else _dtype_of(left, right))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = _dtype_of(*signature.args)
        both = [
            _spread(context, builder, *x, dtype) for x in zip(args, signature.args, strict=True)
        ]
        if operation in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[operation][dtype == types.float64])(*both)
        compare = builder.fcmp_ordered if dtype == types.float64 else builder.icmp_signed
        return compare(_COMPARISONS[operation], *both)

    type_callable(operation)(lambda _: result)
    lower_builtin(operation, _Vector, _Vector)(build)
    for plain in (types.Number, types.Boolean):
        lower_builtin(operation, _Vector, plain)(build)
        lower_builtin(operation, plain, _Vector)(build)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _declare(_operation)


def _all_of(_: Any, number: Any) -> Any:
    dtype = _dtype_of(number)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], dtype, dtype)

    return _Vector(dtype)(dtype), build


@compiles_to(_all_of)
def all_of(number: Any) -> Vector:
    return np.full(SIZE, number)


def _load(_: Any, pointer: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = _machine_type(pointer.dtype).as_pointer()
        return builder.load(builder.bitcast(args[0], kind), align=8)

    return _Vector(pointer.dtype)(pointer), build


@compiles_to(_load)
def load(pointer: Any) -> Vector:
    """Of int64 or float64."""
    return pointer.span(0, SIZE).copy()


def _store(_: Any, pointer: Any, vector: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> None:
        builder.store(args[1], builder.bitcast(args[0], args[1].type.as_pointer()), align=8)

    return types.void(pointer, _Vector(pointer.dtype)), build


@compiles_to(_store)
def store(pointer: Any, vector: Vector) -> None:
    pointer.span(0, SIZE)[:] = vector


def _real_by_halves(builder: Any, whole: Any) -> Any:
    """Each half becomes the last bits of a float. Only the final sum rounds, as a cast would."""
    integers, floats = _machine_type(types.int64), _machine_type(types.float64)
    low = builder.or_(builder.and_(whole, integers(0xFFFFFFFF)), integers(0x433 << 52))
    high = builder.xor(builder.lshr(whole, integers(32)), integers(0x453 << 52 | 1 << 31))
    high = builder.fsub(builder.bitcast(high, floats), floats(2.0**84 + 2.0**63 + 2.0**52))
    return builder.fadd(high, builder.bitcast(low, floats))


def _real(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        features = context.codegen().magic_tuple()[2]
        if "+avx2" in features and "+avx512dq" not in features:  # it would cast one at a time
            return _real_by_halves(builder, args[0])
        return builder.sitofp(args[0], _machine_type(types.float64))

    return _Vector(types.float64)(_Vector(types.int64)), build


@compiles_to(_real)
def real(vector: Vector) -> Vector:
    return vector.astype(np.float64)


def _where(_: Any, flags: Any, one: Any, other: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = signature.return_type.dtype
        one, other = (_spread(context, builder, args[i], signature.args[i], dtype) for i in (1, 2))
        return builder.select(args[0], one, other)

    return _Vector(_dtype_of(one, other))(flags, one, other), build


@compiles_to(_where)
def where(flags: Vector, one: Any, other: Any) -> Vector:
    return np.where(flags, one, other)


def _greatest(_: Any, vector: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        most = args[0]
        for step in (4, 2, 1):
            turn = ir.VectorType(_I32, SIZE)([i ^ step for i in range(SIZE)])
            other = builder.shuffle_vector(most, most, turn)
            most = builder.select(builder.fcmp_ordered(">", other, most), other, most)
        return builder.extract_element(most, _I32(0))

    return types.float64(_Vector(types.float64)), build


@compiles_to(_greatest)
def greatest(vector: Vector) -> float:
    """Of floats, none of them NaN."""
    return vector.max()


def _bits(_: Any, flags: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(SIZE)), ir.IntType(64))

    return types.int64(_Vector(types.boolean)), build


@compiles_to(_bits)
def bits(flags: Vector) -> int:
    return np.int64(np.packbits(flags, bitorder="little")[0])
