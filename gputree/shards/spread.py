"""A batch of trees over all the shards: each shard's entries, and the questions that are put to it.

A node's *spans* are int64 (shards, 2): where its entries start and stop among each shard's.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gputree.growth.setup import Weighing, balanced, count_classes, with_rows
from gputree.kernels import questions
from gputree.kernels.cpu import roots
from gputree.kernels.finders.candidates import PROVISIONAL, SPLIT_FIELDS, Splits
from gputree.kernels.job import Job
from gputree.kernels.node import NODE_FIELDS, START, STOP
from gputree.kernels.questions import COUNT, COUNT_FINE, MEASURE, MEASURE_FINE, MOVE, Question
from gputree.kernels.runner import Runner, mapped
from gputree.kernels.table import Table
from gputree.kernels.trees import empty_lists
from gputree.shards.bootstraps import stacked
from gputree.shards.pool import Handle, Pass
from gputree.shards.table import Binned, Shard, ShardedTable

NO_QUESTION = Question(
    kind=MEASURE,
    nodes=np.empty((0, NODE_FIELDS), np.int64),
    scalings=np.empty((0, 0)),
    features=np.empty(0, np.int64),
    ranges=np.empty((0, 2), np.int64),
    splits=Splits(np.empty((0, SPLIT_FIELDS), np.int64), np.empty((0, 0), np.uint32)),
)


class Brief(NamedTuple):
    """What every task of a batch is told."""

    job: Job  # on the host, with no rows
    drawn: np.ndarray | None = None  # each tree's classes, if it balances them


def job_on(runner: Runner, job: Job, shard: Shard, codes: np.ndarray) -> Job:
    """A job for these rows. The raw values or the codes may be cut short, if none is read."""
    job = mapped(job._replace(bins=job.bins._replace(raw=None)), runner.from_host)
    raw, codes = runner.load(Table((shard.raw,))), runner.from_host(codes, np.uint8)
    job = job._replace(bins=job.bins._replace(raw=raw, codes=codes))
    has_fractions = job.weights.fractional and len(shard.weights)
    return with_rows(runner, job, shard.targets, shard.weights if has_fractions else None)


def _plant(
    weighing: Weighing,
    n_trees: int,
    balances: bool,
    runner: Runner,
    shard: Binned,
    brief: Brief,
    drawn: Iterable[tuple[np.ndarray]] | None,
) -> Iterator[tuple[np.ndarray, ...]]:
    n_rows, job = len(shard.codes), brief.job
    if drawn is not None:
        counts = stacked(drawn)
    else:
        counts = weighing.counts_of(shard.weights if len(shard.weights) else np.ones(n_rows))[None]
    entries = np.empty((n_trees, n_rows + 1), np.int64)
    nodes = np.empty((n_trees, NODE_FIELDS), np.int64)
    roots.plant(counts, 0, n_trees, entries, nodes)
    sizes, classes = nodes[:, STOP] - nodes[:, START], np.empty(0)
    if balances:
        labels = with_rows(runner.host(), job, shard.targets, None).targets.labels
        classes = count_classes(np, labels, counts, job.channels.n_values)
    del counts
    yield (np.concatenate([own[:size] for own, size in zip(entries, sizes, strict=True)]),)
    yield sizes, classes


def _reads_raw_values(job: Job, question: Question) -> bool:
    if question.kind == MOVE:  # any other threshold lies between the node's bins
        return job.rules.random or bool((question.splits.fields[:, -1] & PROVISIONAL).any())
    return question.kind in (MEASURE_FINE, COUNT_FINE)


def _answer(
    runner: Runner,
    brief: Brief,
    question: Question,
    shard: Shard | None,
    binned: Binned,
    entries: tuple[np.ndarray],
    spans: np.ndarray,
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    job, moves, nodes = brief.job, question.kind == MOVE, question.nodes.copy()
    nodes[:, [START, STOP]] = spans
    if question.kind == COUNT:
        job = job._replace(rules=job.rules._replace(max_features=len(question.features)))
    # A GPU is sent only what this question reads.
    shard = shard or Shard(np.zeros((1, job.bins.n_features), np.float32), *binned[1:])
    job = job_on(runner, job, shard, binned.codes[: None if question.kind in (COUNT, MOVE) else 1])
    if brief.drawn is not None and not moves:
        job = balanced(runner.xp, job, runner.xp.asarray(brief.drawn))
    own = runner.from_host(entries[0], np.int64)
    if moves and own is entries[0]:
        own = own.copy()
    answers = runner.answer(job, question._replace(nodes=nodes), own)
    return (runner.to_host(own), answers) if moves else answers


def _move(*task: Any) -> Iterator[tuple[np.ndarray]]:
    yield from zip(_answer(*task), strict=True)


class Spread:
    def __init__(self, table: ShardedTable, binned: list[Handle], job: Job) -> None:
        self.table, self.binned, self.pool, self.job = table, binned, table.pool, job
        self._brief = Brief(job._replace(lists=empty_lists(np, 0)))
        self.brief: Handle = self.pool.share(self._brief)
        self.entries: list[Handle] = []

    def plant(
        self, weighing: Weighing, n_trees: int, counts: list[list[Handle]] | None, balances: bool
    ) -> np.ndarray:
        """Returns the roots' spans. `counts` are their bootstraps', if they have any."""
        n_shards, step = len(self.binned), functools.partial(_plant, weighing, n_trees, balances)
        each: Any = counts or [None] * n_shards
        tasks = zip(self.binned, [self.brief] * n_shards, each, strict=True)
        work = Pass("Planting", step, list(tasks), self.table.sizes.tolist())
        self.entries, found = map(list, zip(*self.pool.keep(work, [2] * n_shards), strict=True))
        sizes: list[np.ndarray] = []
        classes: Any = 0
        for own, drawn in self.pool.fetch(found):
            sizes.append(np.array(own))
            classes = classes + drawn
        if balances:
            self.brief = self.pool.share(self._brief._replace(drawn=classes))
        stops = np.cumsum(sizes, 1).T
        return np.stack([stops - np.transpose(sizes), stops], 2)

    def _pass(self, what: str, question: Question, spans: np.ndarray) -> tuple[Pass, list[int]]:
        """Over the shards that hold any of the nodes' rows, whose numbers come with it."""
        rows = (spans[:, :, 1] - spans[:, :, 0]).sum(0)
        asked, shared = np.flatnonzero(rows).tolist(), self.pool.share(question)
        raw = self.table.shards
        if not _reads_raw_values(self.job, question):
            raw = [None] * len(rows)
        tasks = [
            (self.brief, shared, raw[k], self.binned[k], self.entries[k], spans[:, k])
            for k in asked
        ]
        return Pass(what, _answer, tasks, rows[asked].tolist()), asked

    def ask(self, what: str, question: Question, spans: np.ndarray) -> np.ndarray:
        """All the shards' answers, as one."""
        combine = np.maximum if questions.empty_answer(question.kind) else np.add
        return self.pool.total(self._pass(what, question, spans)[0], combine)

    def move(self, what: str, question: Question, spans: np.ndarray) -> np.ndarray:
        """Split the nodes. Returns each shard's answers: (nodes, shards, MOVED_FIELDS)."""
        work, asked = self._pass(what, question, spans)
        kept = self.pool.keep(work._replace(step=_move), [2] * len(asked))
        moved = np.full((*spans.shape[:2], questions.MOVED_FIELDS), questions.empty_answer(MEASURE))
        moved[:, :, questions.MOVED_LEFT] = 0
        found = self.pool.fetch(answers for _, answers in kept)
        for k, (entries, _), (answers,) in zip(asked, kept, found, strict=True):
            self.entries[k], moved[:, k] = entries, answers
        return moved
