"""Whole processes, for the cost of importing and compiling."""

import subprocess

from benchmarks import results


def run_script(script, cache=None):
    """`cache` is a folder for compiled kernels, in place of the usual one."""
    extra = {"NUMBA_CACHE_DIR": str(cache)} if cache else {}
    command = [*results.python(results.emulated()), script]
    subprocess.run(command, env=results.environment(**extra), check=True)


def cached_kernels(cache):
    return {(path, path.stat().st_mtime_ns) for path in cache.rglob("*.nbc")}
