"""Finds out whether CUDA can train, and says why not. It imports without CUDA's libraries."""

import functools
import importlib
import os
from collections.abc import Callable
from importlib.util import find_spec

from gputree.kernels.cpu.threads import LONG_WORK, Threads

OLDEST = (7, 0)  # the search needs `match_any_sync`
OLDEST_FOR_CUDA_13 = (7, 5)
_INSTALL = "In a checkout of gputree, run pip install"
_EITHER_EXTRA = (
    f'{_INSTALL} ".[cuda13]", or ".[cuda12]" for a CUDA 12 driver or a V100 or Titan V. Cards '
    "older than those are not supported."
)


def is_installed() -> bool:
    """Whether either library is there, so that somebody meant to use a GPU."""
    return bool(find_spec("cupy") or find_spec("numba_cuda"))


def cupy_problem() -> str | None:
    return _once(os.getpid(), _import_cupy)


def problem() -> str | None:
    """Why this thread's current GPU cannot train; None if it can."""
    if found := cupy_problem():
        return found
    from gputree.kernels.cuda import devices

    try:
        device = devices.current()
    except RuntimeError as error:
        return _no_device(error)
    return _once(os.getpid(), _try_device, device)


@functools.cache
def _once(process: int, attempt: Callable[..., str | None], *arguments: int) -> str | None:
    """On a thread, where Ctrl-C cannot leave a library half imported; anew in a forked child."""
    threads = Threads(1)
    with threads.running():
        return threads.together(lambda _: attempt(*arguments), 1, LONG_WORK)[0]


def _import_cupy() -> str | None:
    try:
        importlib.import_module("gputree.kernels.cuda.devices")
    except Exception as error:  # a broken installation fails in many ways
        return f"CuPy cannot be imported ({str(error).strip()}). {_EITHER_EXTRA}"
    return None


def _try_device(device: int) -> str | None:
    from gputree.kernels.cuda import devices

    try:
        card = devices.card(device)
    except RuntimeError as error:
        return _no_device(error)
    if card.capability < OLDEST:
        return f"{card} is not supported: gputree needs {OLDEST[0]}.{OLDEST[1]} or later."
    if card.capability < OLDEST_FOR_CUDA_13 and devices.library_version() >= 13:
        return f"CUDA 13 does not support {card}. {_advice(12)}"
    advice = _advice(min(devices.library_version(), devices.driver_version()))
    # Numba has a `numba.cuda` of its own, so importing that proves nothing.
    if not find_spec("numba_cuda"):
        return f"Numba-CUDA is not installed. {advice}"
    try:
        from gputree.kernels.cuda.backend import check_device

        check_device(device)
    except MemoryError as error:
        return f"{card} has no free memory ({error})."
    except Exception as error:  # the driver, CuPy and Numba each have errors of their own
        return f"{card} cannot run a kernel ({str(error).strip()}). {advice}"
    return None


def _no_device(error: Exception) -> str:
    from gputree.kernels.cuda import devices

    driver = devices.driver_version()
    if not driver:
        return "there is no NVIDIA driver. Check that nvidia-smi lists a GPU."
    if driver < 12:
        return f"the NVIDIA driver is for CUDA {driver}. Update it to one for 12 or later."
    if driver < devices.library_version():
        return f"the NVIDIA driver is for CUDA {driver}, and CuPy is not. {_advice(driver)}"
    return (
        f"no NVIDIA GPU works in this process ({str(error).strip()}). Check that nvidia-smi "
        "lists one, and that the process was not forked from one that used it."
    )


def _advice(cuda: int) -> str:
    from gputree.kernels.cuda import devices

    have = devices.library_version()
    # Both builds of CuPy install to one folder.
    first = "" if have == cuda else f", after pip uninstall cupy-cuda{have}x"
    return f'{_INSTALL} ".[cuda{cuda}]"{first}.'
