"""A split that is on offer, and which of several wins."""

from typing import NamedTuple

import numpy as np

from gputree.kernels import routing, team
from gputree.kernels.columns.thresholds import between
from gputree.kernels.columns.values import value_of
from gputree.kernels.floats import bits_of, float_of
from gputree.kernels.jit.pointers import at
from gputree.kernels.jit.portable import portable
from gputree.kernels.job import Bins
from gputree.kernels.table import Array

NO_SCORE = -np.inf
# Of a constrained feature whose boundaries are all barred. It is no split, but as in scikit-learn
# it uses up its slot, so the node draws no further features.
REFUSED = float(np.finfo(np.float64).min)
# Flags in a link's distance field. The node had no missing value, so they will join the larger
# child; the threshold is a fine cell's edge, and will move between the values either side of it.
UNDECIDED, PROVISIONAL = 1, 2
SPLIT_FIELDS = 3


class Split(NamedTuple):
    score: float
    threshold: float
    link: int  # see `routing`; it lacks the distance to the right child


class Candidate(NamedTuple):
    """Raw values are slow to reach, so a threshold may wait until its candidate has won."""

    split: Split
    below: int  # int32: the rows either side of a threshold that waits; otherwise -1
    above: int


class Splits(NamedTuple):
    """Splits in memory, where one stage leaves them for the next."""

    fields: Array  # int64 (splits, SPLIT_FIELDS): the bits of a `Split`
    sets: Array  # uint32 (splits, set words)


@portable
def no_split() -> Split:
    return Split(NO_SCORE, np.nan, 0)


@portable
def offer(score: float, threshold: float, link: int) -> Candidate:
    return Candidate(Split(score, threshold, link), np.int32(-1), np.int32(-1))


@portable
def threshold_link(feature: int, missing_left: int, has_gap: bool) -> int:
    return routing.make_link(feature, 0, missing_left) + (0 if has_gap else UNDECIDED)


@portable
def settle(bins: Bins, candidate: Candidate) -> Split:
    score, threshold, link = candidate.split
    if candidate.below >= 0:
        feature = routing.feature_of(link)
        below = value_of(bins, np.int64(candidate.below), feature)
        threshold = between(
            bins, feature, below, value_of(bins, np.int64(candidate.above), feature)
        )
    return Split(score, threshold, link)


@portable
def read_split(splits: Splits, index: int) -> Split:
    fields = at(splits.fields, SPLIT_FIELDS * index)
    return Split(float_of(fields[0]), float_of(fields[1]), fields[2])


@portable
def write_split(splits: Splits, index: int, split: Split) -> None:
    fields = at(splits.fields, SPLIT_FIELDS * index)
    fields[0], fields[1], fields[2] = bits_of(split.score), bits_of(split.threshold), split.link


@portable
def best_of(splits: Splits, first: int, count: int, set_words: int, out_set: Array) -> Split:
    """The best of a run of splits, whose set goes to `out_set`; the first, where scores tie."""
    best, place = NO_SCORE, 0
    for i in range(team.lane(), count, team.lanes()):
        score = read_split(splits, first + i).score
        if score > best:
            best, place = score, i
    winner = first + team.winner(best, place)[1]
    if team.lane() == 0:
        for word in range(set_words):
            out_set[word] = splits.sets[winner * set_words + word]
    return read_split(splits, winner)
