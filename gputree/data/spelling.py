"""Whether a column of text spells numbers or dates: one rule, for `fit` and the command line.

The majority decides, so that a stray cell is an error and never turns its column into categories.
"""

import datetime as dt
import enum
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from gputree.data.schema import BOOLEAN, DATE, NUMBER
from gputree.data.values import BLANK, TEXT

MISSING_MARKERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?"

_ISO_DATE = re.compile(ISO_DATE)
_LONE_DIGIT = re.compile(r"(?<![\d.,])\d(?!\d)")
_CODE = re.compile(r"0[0-9]+|[0-9]+(_[0-9]+)+")  # digits that would lose their spelling as a number
_LETTER = r"[^\W\d_]"
_CURRENCY = "$\xa2-\xa5\u058f\u09f3\u0e3f\u17db\u20a0-\u20cf\uffe0\uffe1\uffe5\uffe6"
# These two make a column of 1.234,5 or of 31/01/2024 an error that asks for its notation.
_LIKE_NUMBER = re.compile(
    rf"[-+(\u2212{_CURRENCY}\s]{{0,3}}\d[\d.,'\s]*"
    rf"([-)%{_CURRENCY}]{{1,2}}|\s({_LETTER}|°){{1,4}}|\.\d+{_LETTER}{{1,4}})?"
)
_LIKE_DATE = re.compile(
    rf"(\d\d?[-/. ](\d\d?|{_LETTER}{{3,9}})[-/. ]|{_LETTER}{{3,9}} \d\d?,? )\d{{4}}( .*)?"
    r"|\d\d?/\d\d?/\d\d"
)
_DRAWS = 128
_MARGIN = 0.25  # from a half; a sample strays so far once in 10**8 times


class _Look(enum.IntEnum):
    GAP = enum.auto()
    BOOLEAN = enum.auto()
    DATE = enum.auto()
    CODE = enum.auto()
    FRACTION = enum.auto()
    OTHER_NUMBER = enum.auto()
    WORD = enum.auto()


_NUMERIC = (_Look.CODE, _Look.FRACTION, _Look.OTHER_NUMBER)
_Tallies = tuple[Counter[int], Counter[int]]  # of each look: the distinct texts, and the rows


def spelled_kind(
    texts: Sequence[str], counts: np.ndarray, missing: Collection[str] = MISSING_MARKERS
) -> str:
    """BLANK, BOOLEAN, DATE, NUMBER or TEXT, from a column's distinct texts and the rows of each."""
    tallies = _sample(texts, counts, missing) if len(texts) > 2 * _DRAWS else None
    if tallies is None or not _is_clear(tallies):
        looks = [_look(text, missing) for text in texts]
        rows = np.bincount(np.array(looks, np.intp), counts)
        tallies = _without_gaps(Counter(looks), Counter(dict(enumerate(rows.tolist()))))
    seen = tallies[0].keys()
    if seen <= {_Look.BOOLEAN}:
        return BOOLEAN if seen else BLANK
    if _share(tallies, _Look.DATE) > 0.5:
        return DATE
    if _Look.CODE in seen and _Look.FRACTION not in seen:
        return TEXT
    return NUMBER if _share(tallies, *_NUMERIC) > 0.5 else TEXT


def read_number(text: str) -> float | None:
    """None for a gap. Raises ValueError for any other text that is not a number."""
    return None if is_gap(text.strip()) else float(text)


def read_date(text: str) -> dt.datetime | None:
    """An ISO date, in UTC. None for a gap. Raises ValueError for any other text."""
    text = text.strip()
    if is_gap(text):
        return None
    if (moment := _date(text)) is None:
        raise ValueError(f"{text!r} is not an ISO date")
    return moment


def _date(text: str) -> dt.datetime | None:
    if not _ISO_DATE.fullmatch(text):
        return None
    try:
        try:
            moment = dt.datetime.fromisoformat(text)
        except ValueError:  # such as 2024/1/31 9:05 UTC
            padded = _LONE_DIGIT.sub(r"0\g<0>", text.removesuffix(" UTC"))
            moment = dt.datetime.fromisoformat(padded.replace("/", "-"))
        return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return None


def is_gap(text: str, missing: Collection[str] = MISSING_MARKERS) -> bool:
    return not text or text in missing


def _look(text: str, missing: Collection[str]) -> _Look:
    text = text.strip()
    if is_gap(text, missing):
        return _Look.GAP
    try:
        number = float(text)
    except ValueError:
        if _date(text) or _LIKE_DATE.fullmatch(text):
            return _Look.DATE
        if _LIKE_NUMBER.fullmatch(text):
            return _Look.OTHER_NUMBER
        return _Look.BOOLEAN if text.lower() in ("true", "false") else _Look.WORD
    if math.isfinite(number) and not number.is_integer():
        return _Look.FRACTION
    return _Look.CODE if _CODE.fullmatch(text) else _Look.OTHER_NUMBER


def _sample(texts: Sequence[str], counts: np.ndarray, missing: Collection[str]) -> _Tallies:
    rng, ends = np.random.default_rng(0), np.cumsum(counts)
    by_text = rng.integers(len(texts), size=_DRAWS)
    by_row = np.searchsorted(ends, rng.integers(ends[-1], size=_DRAWS), "right")
    return _without_gaps(
        Counter(_look(texts[place], missing) for place in by_text.tolist()),
        Counter(_look(texts[place], missing) for place in by_row.tolist()),
    )


def _without_gaps(by_text: Counter[int], by_row: Counter[int]) -> _Tallies:
    del by_text[_Look.GAP], by_row[_Look.GAP]
    return by_text, by_row


def _share(tallies: _Tallies, *looks: _Look) -> float:
    """Of the rows or of the distinct texts: numbers may be rarer than a marker such as "?"."""
    return max(sum(tally[look] for look in looks) / tally.total() for tally in tallies)


def _is_clear(sample: _Tallies) -> bool:
    """Whether all the texts would say what this sample of them says."""
    if min(tally.total() for tally in sample) < _DRAWS // 2:
        return False
    dated, numeric = _share(sample, _Look.DATE), _share(sample, *_NUMERIC)
    if dated > 0.5 - _MARGIN:
        return dated > 0.5 + _MARGIN
    # Whole numbers are never clear, since one leading zero among them makes them text.
    if numeric > 0.5 + _MARGIN:
        return _Look.FRACTION in sample[0]
    return numeric < 0.5 - _MARGIN and _Look.WORD in sample[0]
