"""Whole processes, for the cost of importing and compiling."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks import results


def run_script(script, cache=None):
    """Runs Python source. `cache` is a folder for compiled kernels, in place of the usual one."""
    extra = {"NUMBA_CACHE_DIR": str(cache)} if cache else {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(script)
        command = [*results.python(results.emulated()), path]
        subprocess.run(command, env=results.environment(**extra), check=True)


def cached_kernels(cache):
    kernels = set(cache.rglob("*.nbc")) - set(cache.rglob("notes.*"))
    return {(path, path.stat().st_mtime_ns) for path in kernels}
