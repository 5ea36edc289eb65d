"""The runner protocol, on NumPy arrays."""

import contextlib
from collections.abc import Iterator

import numpy as np

from gputree.kernels.cpu import answers
from gputree.kernels.cpu.backend import CpuBackend
from gputree.kernels.cpu.batch import Batch
from gputree.kernels.cpu.frontier import CpuFrontier
from gputree.kernels.job import Job
from gputree.kernels.node import START, STOP
from gputree.kernels.questions import Question
from gputree.kernels.runner import Costs, mapped
from gputree.kernels.trees import record_bytes


class CpuRunner(CpuBackend):
    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        finally:
            self._table = None  # it may be a file's pages

    def cancel(self) -> None:
        self._threads.cancelled[0] = 1

    def costs(self, job: Job) -> Costs:
        return Costs(16 + 32 * job.rules.sort_always, 2 * record_bytes(job))

    def answer(self, job: Job, question: Question, entries: np.ndarray) -> np.ndarray:
        return answers.answer(self._threads, job, mapped(question, self.from_host), entries)

    def resume(
        self, job: Job, nodes: np.ndarray, entries: np.ndarray, tree_weights: np.ndarray
    ) -> CpuFrontier:
        batch = Batch(job, self._threads, entries[None], nodes[:, STOP] - nodes[:, START])
        batch.tree_weights[:] = tree_weights
        return CpuFrontier(batch, nodes, 0, [])
