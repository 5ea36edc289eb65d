"""The most memory that a piece of work takes, beyond what was in use before it."""

import contextlib
import ctypes
import gc
import platform
import re
import threading
from pathlib import Path


def _status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


@contextlib.contextmanager
def host_peak(figures):
    """Sets `figures["host_bytes"]`, on Linux with glibc."""
    reset = Path("/proc/self/clear_refs")  # some sandboxes lack it
    if platform.libc_ver()[0] != "glibc" or not reset.exists():
        yield
        return
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier would be reused unseen
    reset.write_text("5")  # restarts the process's high-water mark
    before = _status("VmRSS")
    yield
    figures["host_bytes"] = _status("VmHWM") - before


@contextlib.contextmanager
def device_peak(figures):
    """Sets `figures["device_bytes"]` by polling the driver, which slows the work a little."""
    import cupy

    def poll():
        while not done.wait(0.0002):
            free.append(cupy.cuda.runtime.memGetInfo()[0])

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    free, done = [cupy.cuda.runtime.memGetInfo()[0]], threading.Event()
    poller = threading.Thread(target=poll)
    poller.start()
    try:
        yield
    finally:
        done.set()
        poller.join()
    figures["device_bytes"] = free[0] - min(free)
