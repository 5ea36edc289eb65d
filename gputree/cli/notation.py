"""How a CSV file is written, and the SQL that reads a cell so."""

import codecs
import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import duckdb

from gputree.data.spelling import ISO_DATE, MISSING_MARKERS


def literal(text: str) -> str:
    return str(duckdb.ConstantExpression(text))


def flags(options: Mapping[str, Any]) -> str:
    """As a user would type them."""
    each = ((k, one) for k, v in options.items() for one in (v if type(v) is tuple else [v]))
    return " ".join(f"--{name.replace('_', '-')} {shlex.quote(str(one))}" for name, one in each)


class Notation(NamedTuple):
    """Each field is an option's. Each method gives SQL for a cell, NULL where it cannot be read."""

    delimiter: str = ""
    skip_rows: int = 0
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str = ""
    unit: tuple[str, ...] = ()
    date_format: tuple[str, ...] = ()
    missing: tuple[str, ...] = MISSING_MARKERS

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        fields: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        notation = cls(**fields)
        if notation.thousands not in {"", ".", ",", " ", "'"} - {notation.decimal}:
            raise ValueError(
                "--thousands is a comma, a point, a space or an apostrophe, and differs from "
                f"--decimal; got {notation.thousands!r}."
            )
        return notation._replace(encoding=codecs.lookup(notation.encoding).name)

    def unlike(self, other: "Notation") -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v != getattr(other, k)}

    def is_missing(self, cell: str) -> str:
        return f"(trim({cell}) IN ({', '.join(map(literal, ('', *self.missing)))}))"

    def boolean(self, cell: str) -> str:
        return f"(CASE lower(trim({cell})) WHEN 'true' THEN true WHEN 'false' THEN false END)"

    def number(self, cell: str) -> str:
        return f"TRY_CAST({self.plain_digits(cell)} AS DOUBLE)"

    def plain_digits(self, cell: str) -> str:
        if self.unit:
            units = "|".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", unit) for unit in self.unit)
            marked = literal(rf"^\pZ*([-+]?)(?:{units})\pZ*|\pZ*(?:{units})\pZ*$")
            owed = rf"regexp_replace({cell}, '^ *\((.*)\) *$', '-\1')"  # as accountants write it
            cell = rf"regexp_replace({owed}, {marked}, '\1')"
        if self.thousands:
            mark = r"\pZ" if self.thousands == " " else f"[{self.thousands}]"
            grouped = literal(rf" *[-+]?\d{{1,3}}({mark}\d{{3}})+([{self.decimal}]\d*)? *")
            joined = f"regexp_replace({cell}, {literal(mark)}, '', 'g')"
            cell = f"if(regexp_full_match({cell}, {grouped}), {joined}, {cell})"
        # Swapped, so that a point is refused rather than taken for one.
        return f"translate({cell}, ',.', '.,')" if self.decimal == "," else cell

    def date(self, cell: str) -> str:
        # Only a zoned cast honours an offset, and only the pattern stops 1-2-3 from being a date.
        is_iso = f"regexp_full_match(trim({cell}), {literal(ISO_DATE)})"
        forms = [f"try_strptime(trim({cell}), {literal(form)})" for form in self.date_format]
        forms.append(f"if({is_iso}, TRY_CAST(trim({cell}) AS TIMESTAMPTZ), NULL)")
        return f"coalesce({', '.join(forms)})::TIMESTAMP"
