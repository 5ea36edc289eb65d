"""What a fit asks of the cluster itself: how much room it has, and to wait for tasks."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import distributed

from gputree.kernels.host_memory import free_bytes

_LOOK_SECONDS = 1.0  # without any task's end, between looks at the workers
_PATIENCE_SECONDS = 60  # with a cluster in which no worker can run


class Cluster(NamedTuple):
    memories: list[int]  # each worker's limit
    threads: list[int]

    def __str__(self) -> str:
        return (
            f"The {len(self.memories)} Dask worker(s) have {sum(self.memories):,} bytes of memory "
            f"in all, and the smallest has {min(self.memories):,}."
        )


def _workers(client: distributed.Client) -> dict[str, Any]:
    return client.scheduler_info(n_workers=-1)["workers"]


def survey(client: distributed.Client) -> Cluster:
    client.wait_for_workers(1, _PATIENCE_SECONDS)
    workers = _workers(client)
    memories = {address: worker["memory_limit"] for address, worker in workers.items()}
    if unlimited := [address for address, limit in memories.items() if not limit]:
        memories |= client.run(free_bytes, workers=unlimited)
    return Cluster(list(memories.values()), [worker["nthreads"] for worker in workers.values()])


def _relieve_paused_workers(dask_scheduler: Any) -> None:
    """Dask steals from a paused worker only while that has more tasks than threads."""
    stealing, running = dask_scheduler.extensions.get("stealing"), dask_scheduler.running
    for paused in set(dask_scheduler.workers.values()) - running if stealing else ():
        for task in [task for task in paused.processing if task not in stealing.in_flight]:
            allowed = None if task.loose_restrictions else dask_scheduler.valid_workers(task)
            if takers := running if allowed is None else allowed:
                taker = min(takers, key=lambda worker: len(worker.processing) / worker.nthreads)
                stealing.move_task_request(task, paused, taker)


def wait_for(
    client: distributed.Client,
    futures: Sequence[distributed.Future],
    finished: Callable[[int], None] = lambda _: None,
) -> None:
    """Tell of each future that ends, by its position, and raise the first error among them."""
    try:
        _watch(client, futures, finished)
    except BaseException:
        # The client keeps a task's error while its future lives, and the error's traceback keeps
        # that future and every other of the fit. This also drops the tasks that have not run.
        for future in futures:
            future.release()
        raise


def _watch(
    client: distributed.Client,
    futures: Sequence[distributed.Future],
    finished: Callable[[int], None],
) -> None:
    waiting, last_ran = {future: k for k, future in enumerate(futures)}, time.monotonic()
    ended = distributed.as_completed(futures, loop=client.loop)
    while waiting:
        with ended.thread_condition:
            if ended.queue.empty():
                ended.thread_condition.wait(_LOOK_SECONDS)
        if done := ended.next_batch(block=False):
            for future in done:
                if future.status in ("error", "cancelled"):
                    _raise_from(client, future)
                finished(waiting.pop(future))
            last_ran = time.monotonic()
        elif _can_run(client):
            last_ran = time.monotonic()
        elif time.monotonic() - last_ran > _PATIENCE_SECONDS:
            if not _workers(client):
                raise TimeoutError(
                    f"The Dask cluster has had no worker for {_PATIENCE_SECONDS} seconds."
                )
            raise _out_of_memory(
                client, f"Every worker has been paused for {_PATIENCE_SECONDS} seconds"
            )


def _can_run(client: distributed.Client) -> bool:
    running = [worker["status"] == "running" for worker in _workers(client).values()]
    if any(running) and not all(running):
        client.run_on_scheduler(_relieve_paused_workers)
    return any(running)


def _raise_from(client: distributed.Client, future: distributed.Future) -> None:
    try:
        future.result()
    except distributed.KilledWorker as error:
        raise _out_of_memory(client, "Several workers died on the same task") from error


def _out_of_memory(client: distributed.Client, what: str) -> MemoryError:
    return MemoryError(
        f"{what}, most likely for lack of memory. {survey(client)} Give them more, or use smaller "
        "partitions, a smaller memory_budget or smaller trees."
    )
