"""Moves tables and models between host and device.

Large arrays go in pieces through pinned memory, on several threads, so that one piece crosses the
bus while others are being copied or converted.
"""

import queue
from typing import Any, NamedTuple

import cupy as cp
import cupyx
import numpy as np

from gputree.kernels.columns.values import raw_value
from gputree.kernels.cpu.threads import Threads
from gputree.kernels.cuda import devices, rooms
from gputree.kernels.cuda.tuning import TUNING
from gputree.kernels.jit.portable import for_cuda
from gputree.kernels.table import Array, Table


class Matrix(NamedTuple):
    """The raw table on the device: float32 where that is exact, and otherwise float64."""

    single: Array
    double: Array
    is_double: bool
    row_step: int
    feature_step: int
    n_rows: int
    n_features: int


@for_cuda(raw_value)
def _raw_value(raw: Matrix, row: int, feature: int) -> float:
    place = row * raw.row_step + feature * raw.feature_step
    return (raw.double[place] if raw.is_double else np.float64(raw.single[place])) + 0.0


def _pieces(host: np.ndarray, device: cp.ndarray) -> list[tuple[np.ndarray, cp.ndarray]]:
    step = max(1, TUNING.copy_bytes // max(1, device.nbytes // max(1, len(device))))
    return [(host[i : i + step], device[i : i + step]) for i in range(0, len(host), step)]


def move(pairs: list[tuple[np.ndarray, cp.ndarray]], up: bool, n_threads: int) -> None:
    """Copy between host arrays of any type and stride, and contiguous device arrays."""
    pieces = [piece for pair in pairs for piece in _pieces(*pair)]
    waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
    n_threads = min(n_threads, TUNING.copy_threads, len(pieces))
    for piece in [*pieces, *[None] * n_threads]:
        waiting.put(piece)
    size, device_id = max(device.nbytes for _, device in pieces), devices.current()
    devices.wait()  # the threads' streams are ordered after no per-thread default stream

    def work(_: int) -> None:
        with cp.cuda.Device(device_id):
            # A blocking stream would wait for the kernels that another thread launches meanwhile.
            stream, pinned = cp.cuda.Stream(non_blocking=True), cupyx.empty_pinned(size, np.uint8)
            for host, device in iter(waiting.get, None):
                staged = pinned[: device.nbytes].view(device.dtype).reshape(device.shape)
                if up:
                    staged[...] = host
                    device.set(staged, stream)
                    stream.synchronize()
                else:
                    host[...] = device.get(stream, out=staged)

    threads = Threads(n_threads)
    with threads.running():
        threads.together(work, n_threads, 0)


def upload(host: np.ndarray, dtype: Any, n_threads: int) -> cp.ndarray:
    if host.nbytes <= TUNING.copy_bytes:
        return cp.asarray(np.ascontiguousarray(host, dtype))
    device = cp.empty(host.shape, dtype)
    move([(host, device)], True, n_threads)
    return device


def download(device: cp.ndarray, n_threads: int) -> np.ndarray:
    if not device.size:
        return np.empty(device.shape, device.dtype)
    if device.nbytes <= TUNING.copy_bytes:
        return device.get()
    host = np.empty(device.shape, device.dtype)
    move([(host, device)], False, n_threads)
    return host


def copied_bytes(table: Table) -> int:
    """The device memory that `load` takes."""
    in_place = (
        table.on_device and len(table.blocks) == 1 and table.blocks[0].dtype == table.float_type
    )
    return 0 if in_place else table.n_rows * table.n_features * table.float_type.itemsize


def load(table: Table, n_threads: int) -> Matrix:
    dtype, (first, *others) = table.float_type, table.blocks
    if table.on_device:
        values = cp.concatenate(table.blocks, axis=1) if others else first
        values = values.astype(dtype, copy=False)
    elif not others and abs(first.strides[1]) <= abs(first.strides[0]):
        values = upload(first, dtype, n_threads)
    else:
        by_feature = cp.empty((table.n_features, table.n_rows), dtype)
        columns = [column for block in table.blocks for column in block.T]
        move(list(zip(columns, by_feature, strict=True)), True, n_threads)
        values = by_feature.T
    is_double = dtype == np.float64
    single = rooms.nothing(np.float32) if is_double else values
    double = values if is_double else rooms.nothing(np.float64)
    steps = (stride // dtype.itemsize for stride in values.strides)
    return Matrix(single, double, is_double, *steps, *values.shape)
