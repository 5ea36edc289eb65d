"""A shard's answers to `questions`. A thread owns a node or, in a count, a part of its slots."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gputree.kernels import questions
from gputree.kernels.cpu import scratch
from gputree.kernels.cpu.count import store
from gputree.kernels.cpu.partition import move
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.finders.candidates import read_split
from gputree.kernels.jit.cache import variant
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, atomic_add, pointers
from gputree.kernels.jit.portable import on_cpu, on_cpu_whole
from gputree.kernels.job import Job
from gputree.kernels.node import ABOVE, BELOW, START, STOP
from gputree.kernels.profiles import assume, profile_of
from gputree.kernels.questions import COUNT, MOVE, Question
from gputree.kernels.table import Array
from gputree.kernels.work import Work


class _Tasks(NamedTuple):
    count: int
    n_parts: int  # of each node
    cursor: Array  # int64 (1): the next task
    entries: Array
    answers: Array


@on_cpu
def _do_task(job: Job, work: Work, question: Question, tasks: _Tasks, task: int) -> None:
    index, part, entries = task // tasks.n_parts, task % tasks.n_parts, tasks.entries
    fields = questions.fields_in(question, index)
    out = at(tasks.answers, index * questions.answer_size(job, question.kind))
    if question.kind == COUNT:
        n_slots, scaling = job.rules.max_features, questions.scaling_in(job, question, index)
        first, stop = n_slots * part // tasks.n_parts, n_slots * (part + 1) // tasks.n_parts
        store(job, work, entries, fields, scaling, out, n_slots, first, stop)
    elif question.kind == MOVE:
        split = read_split(question.splits, index)
        groups = at(question.splits.sets, index * job.bins.set_words)
        out[questions.MOVED_LEFT] = move(job.bins, work.own, entries, fields, split, groups)
        out[questions.MOVED_BELOW], out[questions.MOVED_ABOVE] = fields[BELOW], fields[ABOVE]
    else:
        own, n = at(entries, fields[START]), fields[STOP] - fields[START]
        questions.take_in(job, question, index, own, n, out)


@on_cpu_whole
def _take_tasks(job: Job, work: Work, question: Question, tasks: _Tasks) -> None:
    while True:
        task = atomic_add(tasks.cursor, 1)
        if task >= tasks.count:
            return
        _do_task(job, work, question, tasks, task)


@functools.cache
def _kernel_for(profile: int) -> Callable[[Job, Work, Question, _Tasks], None]:
    def answer(job: Job, work: Work, question: Question, tasks: _Tasks) -> None:
        known = assume(pointers(job), profile)
        _take_tasks(known, pointers(work), pointers(question), pointers(tasks))

    return kernel(variant(answer, profile))


def answer(threads: Threads, job: Job, question: Question, entries: np.ndarray) -> np.ndarray:
    sizes, kind = question.nodes[:, STOP] - question.nodes[:, START], question.kind
    answers = np.full((len(sizes), questions.answer_size(job, kind)), questions.empty_answer(kind))
    n_slots = job.rules.max_features if kind == COUNT else 1
    visits = int(sizes.sum()) * (n_slots + 2)
    n_threads = threads.count(visits)
    n_parts = min(n_slots, -(-n_threads // len(sizes)))
    tasks = _Tasks(len(sizes) * n_parts, n_parts, np.zeros(1, np.int64), entries, answers)
    run, rows = _kernel_for(profile_of(job)), int(sizes.max()) if kind == MOVE else 0

    def take_tasks(_: int) -> None:
        run(job, scratch.work_for(job, rows, threads.cancelled), question, tasks)

    threads.together(take_tasks, min(n_threads, tasks.count), 0)
    return answers
