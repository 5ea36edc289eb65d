"""Two devices, their streams and their memory.

All work is done at once. Each write is remembered with its stream, and using it where CUDA would
not have ordered the two is an error.
"""

import contextlib
import itertools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, ClassVar

from cupy.cuda.memory import OutOfMemoryError

DEVICE_NAME = "Emulated GPU"
counts: Counter[str] = Counter()
settings = SimpleNamespace(per_thread_default_stream=False, driver=13000, library=13000)
queues: weakref.WeakValueDictionary[int, "Queue"] = weakref.WeakValueDictionary()  # by pointer
_pointers, _clock = itertools.count(16), itertools.count(1)


class DeviceError(RuntimeError):
    """Work on the wrong device, or on memory that another stream may still be writing."""


class Queue:
    """One stream of one device."""

    def __init__(self, card: "Card", blocking: bool = True) -> None:
        self.card, self.blocking, self.ptr = card, blocking, next(_pointers)
        self.finished = 0  # the time up to which its work is known to be done
        self.waited: dict[Queue, int] = {}
        queues[self.ptr] = self

    def synchronize(self) -> None:
        counts["host waits"] += 1
        self.finished = next(_clock)
        for other, time in self.waited.items():
            other.finished = max(other.finished, time)

    def wait_for(self, other: "Queue", time: int | None = None) -> None:
        self.waited[other] = time or next(_clock)

    def follows(self, other: "Queue", time: int) -> bool:
        implied = self.blocking and other.blocking and self.card.legacy in (self, other)
        known = max(other.card.finished, other.finished, self.waited.get(other, 0))
        return self is other or implied or time < known


class Card:
    def __init__(self, number: int) -> None:
        self.id, self.finished, self.legacy = number, 0, Queue(self)
        total = int(os.environ.get("GPU_EMULATOR_BYTES", 8 << 30))
        self.memory = SimpleNamespace(total=total, used=0, pooled=0)
        name = DEVICE_NAME.encode()
        self.properties = {"name": name, "major": 9, "minor": 0, "multiProcessorCount": 4}


cards = [Card(0), Card(1)]
memory = cards[0].memory


def card() -> Card:
    """This thread's current one."""
    return cards[_thread.device]


def synchronize() -> None:
    counts["host waits"] += 1
    card().finished = next(_clock)


class Device:
    attributes: ClassVar = {"MultiProcessorCount": 4, "MaxSharedMemoryPerBlock": 48 << 10}

    def __init__(self, device: int | None = None) -> None:
        self.id, self._before = card().id if device is None else device, list[int]()

    def use(self) -> None:
        _thread.device = cards[self.id].id

    def __enter__(self) -> "Device":
        self._before.append(_thread.device)
        self.use()
        return self

    def __exit__(self, *_: Any) -> None:
        _thread.device = self._before.pop()

    def synchronize(self) -> None:
        with self:
            synchronize()

    @property
    def mem_info(self) -> tuple[int, int]:
        held = cards[self.id].memory
        return held.total - held.used, held.total


class Event:
    def record(self, stream: "Stream | None" = None) -> None:
        self._queue, self._time = (stream or current_stream()).queue, next(_clock)

    def synchronize(self) -> None:
        counts["host waits"] += 1
        self._queue.finished = max(self._queue.finished, self._time)


class Stream:
    null: "Stream"

    def __init__(self, null: bool = False, non_blocking: bool = False) -> None:
        self._queue = None if null else Queue(card(), not non_blocking)
        self.ptr = self._queue.ptr if self._queue else 0

    @property
    def queue(self) -> Queue:
        if settings.per_thread_default_stream:
            return self._queue or _thread.own_queues[card().id]
        return self._queue or card().legacy

    def __enter__(self) -> "Stream":
        if self.queue.card is not card():
            raise DeviceError("this stream is another device's")
        _thread.streams[card().id].append(self)
        return self

    def __exit__(self, *_: Any) -> None:
        _thread.streams[card().id].pop()

    def synchronize(self) -> None:
        self.queue.synchronize()

    def record(self) -> Event:
        event = Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        self.queue.wait_for(event._queue, event._time)


Stream.null = Stream(null=True)


def current_stream() -> Stream:
    return _thread.streams[card().id][-1]


class _Thread(threading.local):
    """A new thread starts on device 0, whichever one its parent is on."""

    def __init__(self) -> None:
        self.device, self.allocator = 0, None
        self.streams = [[Stream.null] for _ in cards]
        self.own_queues = [Queue(each) for each in cards]


_thread = _Thread()
# CuPy's default pool. It keeps no free blocks, and counts only what it allocated.
pool = SimpleNamespace(
    malloc=object(),
    used_bytes=lambda: card().memory.pooled,
    total_bytes=lambda: card().memory.pooled,
    free_bytes=lambda: 0,
    get_limit=lambda: 0,
    free_all_blocks=lambda: None,
)
settings.allocator = pool.malloc


def set_allocator(allocator: Any) -> None:
    settings.allocator = allocator


@contextlib.contextmanager
def using_allocator(allocator: Any) -> Iterator[None]:
    before, _thread.allocator = _thread.allocator, allocator
    try:
        yield
    finally:
        _thread.allocator = before


class Allocation:
    """Memory on the current device, from the current allocator."""

    def __init__(self, address: int, size: int) -> None:
        self.card, self.addresses = card(), range(address, address + size)
        self._written: tuple[Queue, int] | None = None
        held = self.card.memory
        if held.used + size > held.total:
            raise OutOfMemoryError(size, held.used, held.total)
        pooled = size if (_thread.allocator or settings.allocator) is pool.malloc else 0
        _count(held, size, pooled)
        weakref.finalize(self, _count, held, -size, -pooled).atexit = False
        counts["peak device bytes"] = max(counts["peak device bytes"], held.used)

    def write(self, queue: Queue) -> None:
        self._written = queue, next(_clock)

    def check(self, name: str, queue: Queue) -> None:
        if queue.card is not self.card:
            raise DeviceError(
                f"{name} ran on device {queue.card.id} with an array of device {self.card.id}"
            )
        self.check_order(name, queue)

    def check_order(self, name: str, queue: Queue) -> None:
        if self._written and not queue.follows(*self._written):
            raise DeviceError(f"{name} did not wait for the stream that writes its array")


def _count(held: SimpleNamespace, size: int, pooled: int) -> None:
    held.used += size
    held.pooled += pooled
