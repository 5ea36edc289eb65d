"""Finds the features whose signal is finer than their bins. Every node looks closer at those.

Each sampled row has a *mark*, 0 or 1, from its target. Under a smooth signal, or none, the share of
marked rows differs between neighbouring bins only by chance. A team owns a feature.
"""

from typing import NamedTuple

import numpy as np

from gputree.kernels import team
from gputree.kernels.columns.values import code_at
from gputree.kernels.criteria.quadratic import contrast
from gputree.kernels.floats import mul
from gputree.kernels.jit.portable import by_layout, portable
from gputree.kernels.job import CELLS, COARSE, MISSING, Bins
from gputree.kernels.table import Array

TALLIES = 2 * CELLS
_UNIT = 64  # of the squared differences, which are summed as integers; chance gives 1 on average
_MOST = 9.0  # that one pair of bins may add, so that a single step is not roughness
_FEWEST_PAIRS = 64


class Marked(NamedTuple):
    rows: Array  # int64 (n)
    marks: Array  # uint8 (n)
    n: int
    variance: float  # of the marks


@portable
def _difference(tallies: Array, code: int, variance: float) -> int:
    """Between a bin's share of marked rows and the next bin's, against what chance would give."""
    rows, next_rows = np.float64(tallies[2 * code]), np.float64(tallies[2 * code + 2])
    square = contrast(tallies[2 * code + 1], tallies[2 * code + 3], rows, next_rows)
    by_chance = mul(mul(mul(rows, next_rows), rows + next_rows), variance)
    return round(mul(min(square / by_chance, _MOST), np.float64(_UNIT)))


@portable
@by_layout
def tally(bins: Bins, feature: int, marked: Marked, tallies: Array) -> None:
    """Count each bin's rows, and its marked ones."""
    for i in range(team.lane(), marked.n, team.lanes()):
        code = code_at(bins, marked.rows[i], feature)
        team.add(tallies, 2 * code, 1, False)
        team.add(tallies, 2 * code + 1, np.int64(marked.marks[i]), False)


@portable
def look_for_roughness(bins: Bins, feature: int, marked: Marked, tallies: Array) -> None:
    """Raise a rough feature's `Bins.few`. `tallies` is int64 scratch space."""
    if bins.kinds[feature] != COARSE:
        return
    for i in range(team.lane(), TALLIES, team.lanes()):
        tallies[i] = 0
    team.sync()
    tally(bins, feature, marked, tallies)
    team.sync()
    pairs = total = 0
    for code in range(team.lane(), MISSING - 1, team.lanes()):
        if tallies[2 * code] and tallies[2 * code + 2]:
            pairs, total = pairs + 1, total + _difference(tallies, code, marked.variance)
    pairs, total = team.total(pairs), team.total(total)
    # Six standard deviations over chance, where the variance of the sum is 3 for each pair.
    excess = total // _UNIT - pairs
    if team.lane() == 0 and pairs >= _FEWEST_PAIRS and excess > 0 and excess * excess > 108 * pairs:
        bins.few[feature] = MISSING
