"""The runner protocol, on CuPy arrays. While one runner's kernels work, another's rows upload."""

import contextlib
from collections.abc import Iterator

import cupy as cp
import numpy as np

from gputree.kernels.cuda import answers, devices, frontier, transfer
from gputree.kernels.cuda.backend import CudaBackend
from gputree.kernels.cuda.batch import Batch, costs
from gputree.kernels.cuda.layout import FIELDS
from gputree.kernels.job import Job
from gputree.kernels.node import NODE_FIELDS
from gputree.kernels.questions import Question
from gputree.kernels.runner import Costs, mapped
from gputree.kernels.table import Array


class CudaRunner(CudaBackend):
    """It is made within a `CudaBackend`'s `running`. Runners share that one's memory and budget."""

    def __init__(self, n_threads: int, budget: int | None) -> None:
        super().__init__(n_threads, budget)
        self._device, self._used_before = devices.current(), self._pool.used_bytes()
        self.room = self._available()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with cp.cuda.Device(self._device), self._on_default_stream():
            yield

    def cancel(self) -> None:
        """A task fills at most the card's memory, so it is short."""

    def costs(self, job: Job) -> Costs:
        return costs(job)

    def answer(self, job: Job, question: Question, entries: Array) -> np.ndarray:
        return self.to_host(
            answers.answer(job, question.nodes, mapped(question, self.from_host), entries)
        )

    def resume(
        self, job: Job, nodes: np.ndarray, entries: np.ndarray, tree_weights: np.ndarray
    ) -> frontier.CudaFrontier:
        batch = Batch(job, len(nodes), len(entries), self.room // 32, self._check_budget)
        fields = np.zeros((len(nodes), FIELDS), np.int64)
        fields[:, :NODE_FIELDS] = nodes
        queue = batch.queue(cp.asarray(fields), 0)
        pairs = [(entries, queue.entries), (tree_weights, batch.tree_weights)]
        transfer.move(pairs, True, self._n_threads)
        return frontier.starting_from(batch, queue)
