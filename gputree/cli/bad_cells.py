"""Cells that could not be read: the notation that they settle, or an error that lists them."""

import re
import unicodedata
from typing import NamedTuple

from gputree.cli.notation import Notation
from gputree.cli.source import FileColumn, Source

_ADVICE = {
    "number": ", --decimal, --thousands or --unit for another notation",
    "date": ", --date-format (such as %d/%m/%Y) for an unknown form, or to put day or month first",
}
# Neither 1,220.00 nor $1,220 can have a decimal comma.
_THOUSANDS = re.compile(r"\d,\d{3}\.\d|[$£] ?\d{1,3},\d{3}\b")


class Shape(NamedTuple):
    """The cells of a column that are written alike. Good cells are one shape, with no `cell`."""

    kind: str
    n_cells: int
    first_row: int
    cell: str | None


Shapes = dict[FileColumn, list[Shape]]


class BadCells(ValueError):
    def __init__(self, source: Source, shapes: Shapes) -> None:
        self.columns, lines, advice = set(shapes), [], {}
        for column, found in shapes.items():
            bad = [shape for shape in found if shape.cell]
            kind, _, row, _ = bad[0]
            first, *others = (repr(str(shape.cell)[:60]) for shape in bad[:4])
            line = f"{source.where(row)}: {first} in column {column.name!r} is not "
            line += f"{'a ' * (kind in _ADVICE)}{kind}"
            if more := sum(shape.n_cells for shape in bad) - 1:
                line += f", like {more:,} more" + f" ({', '.join(others)})" * bool(others)
            lines.append(f"{source.name}, {line}.\n")
            advice[kind] = _ADVICE.get(kind, "")
        options = "--missing for a gap's marker" + "".join(advice.values())
        super().__init__(f"{''.join(lines)}Correct the cells, or pass {options}.")


def settled(source: Source, shapes: Shapes, is_training: bool) -> Notation:
    """The source's notation, with whatever the bad cells leave no doubt about."""
    notation, dates = source.notation, []
    for found in shapes.values():
        bad = {shape.cell.strip(): shape.n_cells for shape in found if shape.cell}
        if found[0].kind == "date":
            dates.append(_date_forms(source, [cell for cell in bad if cell[:1].isdigit()]))
            continue
        if notation.decimal == "." and not notation.thousands and any(map(_THOUSANDS.search, bad)):
            notation = notation._replace(thousands=",")
        signs = {c for c in set("".join(bad)) if c == "%" or unicodedata.category(c) == "Sc"}
        is_usual = 2 * sum(bad.values()) > sum(shape.n_cells for shape in found)
        # A model of 0.19 must not be given 19%, nor one of dollars euros.
        is_safe = is_training or not ("%" in signs or source.notation.unit)
        if is_safe and is_usual and len(signs) == 1:
            notation = notation._replace(unit=tuple(dict.fromkeys([*notation.unit, *signs])))
    # A column that fits either order takes that of another. Opposite orders settle nothing.
    known = [*notation.date_format, *(forms[0] for forms in dates if len(forms) == 1)]
    orders = {form[:5] for form in known}
    new = [f for forms in dates for f in forms if orders & {f[:5], _swapped(f)[:5]} == {f[:5]}]
    return notation._replace(date_format=tuple(dict.fromkeys([*notation.date_format, *new])))


def _date_forms(source: Source, cells: list[str]) -> list[str]:
    """DuckDB's guess; and the one with day and month swapped, which it hides, if that fits too."""
    with source.room.new_file(".csv") as path:
        path.write_text("\n".join(["date", *cells]), encoding="utf-8")
    guess = "SELECT coalesce(TimestampFormat, DateFormat, '') FROM sniff_csv(?, sample_size = -1)"
    [(form,)] = source.connection.execute(guess, [str(path)]).fetchall()
    if not form.endswith("%Y", 0, 8):  # in 01/02/03, even the year's place is open
        return []
    fits = "SELECT bool_and(try_strptime(cell, ?) IS NOT NULL) FROM unnest(?) AS cells(cell)"
    either = form, _swapped(form)
    return [f for f in either if source.connection.execute(fits, [f, cells]).fetchall()[0][0]]


def _swapped(form: str) -> str:
    return re.sub("%[dm]", lambda part: "%m" if part[0] == "%d" else "%d", form)
