"""Which GPU an array is on, and what that GPU is. It needs CuPy, but not Numba-CUDA.

Numba-CUDA compiles for, and launches in, the thread's current context. Making a device current in
CuPy sets that context, so the two libraries always agree.
"""

from typing import Any, NamedTuple

import cupy as cp


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    number: int

    def __str__(self) -> str:
        major, minor = self.capability
        return f"GPU {self.number} ({self.name}, compute capability {major}.{minor})"


def current() -> int:
    return int(cp.cuda.runtime.getDevice())


def card(device: int) -> Card:
    found = cp.cuda.runtime.getDeviceProperties(device)
    return Card(found["name"].decode(), (found["major"], found["minor"]), device)


def driver_version() -> int:
    """The newest major version of CUDA that the driver runs; 0 without a driver."""
    return int(cp.cuda.runtime.driverGetVersion()) // 1000


def library_version() -> int:
    """The major version of CUDA that CuPy was built for."""
    return int(cp.cuda.driver.get_build_version()) // 1000


def wait() -> None:
    """For every stream of the current device.

    A narrower wait would not do: PyTorch's arrays name no stream, and CuPy and Numba-CUDA each have
    a setting that makes their default stream the thread's own.
    """
    cp.cuda.runtime.deviceSynchronize()


def holding(array: Any) -> cp.cuda.Device:
    """The device of any library's GPU array. `with` makes it current."""
    if isinstance(array, cp.ndarray):
        return cp.cuda.Device(array.device.id)
    if not hasattr(array, "__cuda_array_interface__"):
        return cp.cuda.Device(array.__dlpack_device__()[1])
    address = array.__cuda_array_interface__["data"][0]  # 0 if the array is empty
    return cp.cuda.Device(cp.cuda.runtime.pointerGetAttributes(address).device if address else None)


def adopt(array: Any) -> cp.ndarray:
    """Any library's GPU array, once it is written; copied only if its device is not current."""
    with holding(array):
        shared = hasattr(array, "__cuda_array_interface__")
        adopted = cp.asarray(array) if shared else cp.from_dlpack(array)
        wait()
    return cp.asarray(adopted)
