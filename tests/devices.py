"""Finds what the CUDA tests run on: a GPU, or else the emulator."""

import functools
import os
import shutil
import sys
from typing import NamedTuple

import numpy as np


class Device(NamedTuple):
    kind: str  # "gpu", "emulator" or "none"
    description: str


@functools.cache
def device():
    """Installs the emulator where it is needed, so call this before anything uses CuPy."""
    try:
        import cupy
        from numba import cuda  # noqa: F401
    except ImportError as error:
        return Device("none", f"CUDA libraries are missing ({error}); install the test extra")
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it; NumPy 2.5 dropped it
    try:
        return Device("gpu", cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())
    except RuntimeError as error:
        no_gpu = f"no GPU ({error})"
    if sys.platform != "linux" or not shutil.which("cc"):
        return Device("none", f"{no_gpu}, and the emulator needs Linux and a C compiler")
    try:
        import gpu_emulator
    except ImportError as error:
        return Device("none", f"{no_gpu}, and the emulator cannot load ({error})")
    gpu_emulator.install()
    # The emulator is slow, so "auto" must not mistake it for a GPU.
    os.environ["GPUTREE_BACKEND"] = "numpy"
    return Device("emulator", "the emulator")
