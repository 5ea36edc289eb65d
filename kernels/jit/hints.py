"""What kernels may tell the compiler. No hint changes a result."""

from collections.abc import Mapping, Sequence
from typing import Any

from numba import types

from gputree.kernels.jit.portable import compiles_to


def _choose(_: Any, condition: Any, one: Any, other: Any) -> Any:
    def build(_: Any, builder: Any, __: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = types.unliteral(one)
    return kind(types.boolean, kind, kind), build


@compiles_to(_choose)
def choose(condition: Any, one: Any, other: Any) -> Any:
    """`one if condition else other`, for a condition that no processor could predict."""
    return one if condition else other


def assumption(cases: Sequence[Mapping[str, Any]]) -> Any:
    """Makes `assume(record, case)`: the record, with the constants that it is known to hold.

    `case` is a constant position in `cases`, whose keys are paths such as "rules.random".
    """

    def define(_: Any, record: Any, case: Any) -> Any:
        if not isinstance(case, types.IntegerLiteral):
            return None

        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value = args[0]
            for path, constant in cases[case.literal_value].items():
                kind, places = record, []
                for name in path.split("."):
                    places.append(kind.fields.index(name))
                    kind = kind[places[-1]]
                value = builder.insert_value(value, context.get_constant(kind, constant), places)
            return value

        return record(record, case), build

    return compiles_to(define)(lambda record, case: record)
