"""The pool of a Dask cluster. A handle is a future, so Dask places, moves and recomputes it all."""

import functools
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import distributed

from gputree.backends import runners_for
from gputree.dask.cluster import Cluster, wait_for
from gputree.dask.tasks import Settings, backend_for
from gputree.shards.pool import Handle, Limits, Meter, Pass, Report

_TASKS_SHARE = 0.15  # of a worker's memory, for the tasks that it runs at once
_GATHERED_SHARE = 0.075  # of all workers' memory, for each of two passes that overlap
_ENTRIES_SHARE = 0.15
_TASK_BYTES = 1 << 30  # at most, unless memory_budget says more: any GPU holds that
_MOST_TREES = 32  # share each level's round trips
_FAN_IN = 4


def limits_of(cluster: Cluster, budget: int | None, n_rows: int) -> Limits:
    each = min(memory // threads for memory, threads in zip(*cluster, strict=True))
    task_bytes, memory = min(int(each * _TASKS_SHARE), budget or _TASK_BYTES), sum(cluster.memories)
    n_trees = min(max(1, int(memory * _ENTRIES_SHARE) // (16 * n_rows)), _MOST_TREES)
    return Limits(task_bytes, sum(cluster.threads), n_trees, int(memory * _GATHERED_SHARE))


class _Sealed:
    """Dask would look for futures within a tuple or a list."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unseal(sealed: _Sealed) -> Any:
    return sealed.value


def _is_handle(argument: Any) -> bool:
    return isinstance(argument, (list, distributed.Future))


def _run(call: _Sealed, kept: list[Any]) -> Any:
    settings, step, arguments, places = call.value
    arguments = list(arguments)
    for place, value in zip(places, kept, strict=True):
        arguments[place] = value
    with backend_for(settings) as backend, backend.running():
        [runner, *_], _ = runners_for(backend, 1, settings.memory_budget)
        with runner.running():
            return step(runner, *arguments)


def _outputs(step: Callable[..., Iterable[Any]], *arguments: Any) -> Any:
    outputs = list(step(*arguments))
    return outputs[0] if len(outputs) == 1 else outputs


class DaskPool:
    def __init__(
        self, client: distributed.Client, settings: Settings, limits: Limits, report: Report | None
    ) -> None:
        self.client, self.settings, self.limits, self.report = client, settings, limits, report

    def share(self, value: Any) -> Handle:
        """As a task, which Dask can run again. What is scattered is lost with its worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_unseal, _Sealed(value), pure=False)

    put = share

    def _submit(self, work: Pass) -> list[distributed.Future]:
        calls, kept = [], []
        for task in work.tasks:
            places = [place for place, argument in enumerate(task) if _is_handle(argument)]
            plain = [None if _is_handle(argument) else argument for argument in task]
            calls.append(_Sealed((self.settings, work.step, plain, places)))
            kept.append([task[place] for place in places])
        # Dask learns how long tasks take by their names.
        name = "_".join(filter(str.isalpha, work.what.lower().split()))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.map(_run, calls, kept, key=name, pure=False)

    def _results(self, futures: list[distributed.Future], finished: Callable[[int], None]) -> Any:
        wait_for(self.client, futures, finished)
        return self.client.gather(futures)

    def map(self, work: Pass) -> list[Any]:
        return self.start(work)()

    def start(self, work: Pass) -> Callable[[], list[Any]]:
        futures = self._submit(work)
        return lambda: self._results(futures, Meter(work, self.report).finished)

    def total(self, work: Pass, combine: Callable[[Any, Any], Any]) -> Any:
        futures, meter = self._submit(work), Meter(work, self.report)
        reduce = functools.partial(functools.reduce, combine)
        while len(futures) > _FAN_IN:
            groups = [futures[k : k + _FAN_IN] for k in range(0, len(futures), _FAN_IN)]
            futures = self.client.map(reduce, groups, key="combine", pure=False)
        # The tasks' own futures are gone, so that each answer is freed once it is taken in.
        found = reduce(self._results(futures, lambda _: None))
        for task in range(len(work.tasks)):
            meter.finished(task)
        return found

    def keep(self, work: Pass, n_outputs: Sequence[int], waits: bool = True) -> list[list[Handle]]:
        futures = self._submit(work._replace(step=functools.partial(_outputs, work.step)))
        pairs = [(f, k) for f, n in zip(futures, n_outputs, strict=True) if n > 1 for k in range(n)]
        items = iter(
            self.client.map(operator.getitem, *zip(*pairs, strict=True), pure=False)
            if pairs
            else ()
        )
        kept = [
            [next(items) for _ in range(n)] if n > 1 else [f]
            for f, n in zip(futures, n_outputs, strict=True)
        ]
        del futures, pairs
        if waits:
            lasts = [handles[-1] for handles in kept]
            wait_for(self.client, lasts, Meter(work, self.report).finished)
        return kept

    def fetch(self, handles: Iterable[Handle]) -> Iterator[Any]:
        return iter(self._results(list(handles), lambda _: None))
