"""How CUDA kernels are compiled and launched. The one module that imports Numba-CUDA.

Arrays reach a kernel as bare addresses: Numba spends microseconds on each number, and tens on each
array, that it marshals itself, which would be most of a level's time.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numba_cuda
import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import extending, libdevice, types
from numba.cuda.cudadrv import driver

from gputree.kernels.jit import portable
from gputree.kernels.jit.cache import cache_on_disk
from gputree.kernels.jit.pointers import atomic

__all__ = ["atomic_max", "compile_kernel", "cuda", "launch", "libdevice", "pointer_to", "read_lane"]

vars(np).setdefault("row_stack", np.vstack)  # Numba-CUDA 0.30 needs it; NumPy 2.5 dropped it
_SCALARS = {bool: types.boolean, int: types.int64, float: types.float64}
_lock = threading.Lock()

atomic_max = extending.intrinsic(atomic("max"))


@extending.intrinsic
def pointer_to(_: Any, memory: Any, dtype: Any) -> Any:
    """The start of a shared array, or a pointer, as a pointer to another type."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = args[0]
        if not isinstance(start.type, ir.PointerType):
            start = context.make_array(memory)(context, builder, start).data
        return builder.bitcast(start, context.get_value_type(signature.return_type))

    return types.CPointer(dtype.instance_type)(memory, dtype), build


@extending.intrinsic
def read_lane(_: Any) -> Any:
    """The thread's lane, read where it is used.

    NVVM would compute all that follows from `cuda.laneid` at a kernel's start, and hold it in
    dozens of registers. This leaves the choice to the assembler, which knows what it can spare.
    """

    def build(_: Any, builder: Any, *__: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [])
        return builder.call(ir.InlineAsm(kind, "mov.u32 $0, %laneid;", "=r", side_effect=True), [])

    return types.int32(), build


def _declare(name: Any, body: Any) -> None:
    pick = functools.wraps(name)(lambda *kinds: portable.body_for(name, body, "cuda", kinds))
    extending.overload(name, strict=False)(pick)


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([*map(_type_of, value)], type(value))
    return _SCALARS.get(type(value)) or types.CPointer(getattr(types, value.dtype.name))


def _marshal(_: Any, argument: Any, stream: Any, write_backs: Any, flat: list[Any]) -> None:
    flat += argument.flat


def compile_kernel(function: Callable[..., None], like: Sequence[Any], **options: Any) -> Any:
    """For the current device, and for arguments with the types of these."""
    with _lock, portable.without_collecting():
        while portable.cuda_versions:
            _declare(*portable.cuda_versions.pop())
        dispatcher = cuda.jit(**options)(function)
        cache_on_disk(dispatcher, "cuda", numba_cuda.__version__)
        compiled = dispatcher.compile(tuple(map(_type_of, like)))
        compiled._prepare_args = _marshal
        return compiled


def launch(compiled: Any, blocks: int, threads: int, shared: int, arguments: Sequence[Any]) -> None:
    """On the default stream. Each argument's `flat` lists its numbers and addresses."""
    compiled.launch(arguments, (blocks, 1, 1), (threads, 1, 1), driver._to_core_stream(0), shared)
