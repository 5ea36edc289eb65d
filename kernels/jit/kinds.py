"""A value's type, as a constant that the compiler settles."""

from typing import Any

from numba import types

from gputree.kernels.jit.portable import compiles_to


def _is_integer(_: Any, value: Any) -> Any:
    def build(context: Any, *_: Any) -> Any:
        return context.get_constant(types.boolean, isinstance(value, types.Integer))

    return types.boolean(value), build


@compiles_to(_is_integer)
def is_integer(value: Any) -> bool:
    """Numba's own `isinstance` would lengthen the first compilation."""
    return not isinstance(value, float)
