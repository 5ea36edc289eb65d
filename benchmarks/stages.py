"""Where a GPU fit's time goes, and how it moves with each size in `kernels.cuda.tuning`.

    python -m benchmarks.stages forest regression --sweep pass_bytes=4096,20480 span_rows=4096

Stage times come from a fit that waits after every kernel, so they add up to more than a whole fit.
"""

import argparse
import contextlib
import dataclasses
import time
from collections import Counter
from unittest import mock

from benchmarks.peers import FITS
from benchmarks.workloads import Job

FOREST = Job("forest", 1_000_000, 28, depth=16, trees=100)
_ONE = Job("tree", 1_000_000, 28, depth=12)
_FEW = FOREST._replace(classes=None, depth=12, trees=10)
_ABSOLUTE = (("criterion", "absolute_error"),)
GPU_JOBS = {
    "forest": FOREST,
    "tree": Job("tree", 10_000_000, 28, depth=12),
    "regression": FOREST._replace(classes=None),
    "classes7": FOREST._replace(classes=7),
    "classes100": FOREST._replace(classes=100),
    "columns500": FOREST._replace(features=500),
    "full_depth": FOREST._replace(depth=None),
    "extra_trees": FOREST._replace(kind="extra trees"),
    "text": FOREST._replace(table="text and gaps"),
    "rows10k": FOREST._replace(rows=10_000),
    "no_bins": _ONE._replace(options=(("max_bins", None),)),
    "absolute_error": _FEW._replace(options=_ABSOLUTE),
    "absolute_error_no_bins": _ONE._replace(
        features=8, classes=None, options=(*_ABSOLUTE, ("max_bins", None))
    ),
    "monotonic": _FEW._replace(options=(("monotonic_cst", (1, -1) * 7 + (0,) * 14),)),
    "sparse": _FEW._replace(classes=2, table="sparse"),
    "shards": _FEW._replace(rows=10_000_000, classes=2, options=(("memory_budget", 512 << 20),)),
}


def stage_seconds(work):
    """The seconds in each kernel and transfer; "host" is all the rest. Last, the longest launch."""
    import cupy

    from gputree.kernels.cuda import launch, transfer

    seconds, launches, wait = Counter(), [0.0], cupy.cuda.runtime.deviceSynchronize

    def timed(function, name_of, times):
        def call(*args, **options):
            wait()
            start = time.perf_counter()
            result = function(*args, **options)
            wait()
            times.append(time.perf_counter() - start)
            seconds[name_of(*args)] += times[-1]
            return result

        return call

    call = timed(launch.Kernel.__call__, lambda kernel, *_: kernel.name, launches)
    move = timed(transfer.move, lambda _, up, __: "upload" if up else "download", [])
    with (
        mock.patch.object(launch.Kernel, "__call__", call),
        mock.patch.object(transfer, "move", move),
    ):
        start = time.perf_counter()
        work()
        seconds["host"] = time.perf_counter() - start - seconds.total()
    return dict(seconds.most_common()) | {"longest launch": max(launches)}


@contextlib.contextmanager
def tuned(setting):
    """Applies "name=value" pairs, joined by "+"."""
    from gputree.kernels.cuda.tuning import TUNING

    before = dataclasses.asdict(TUNING)
    for pair in filter(None, setting.split("+")):
        name, value = pair.split("=")
        setattr(TUNING, name, type(before[name])(int(value)))
    try:
        yield
    finally:
        vars(TUNING).update(before)


def _report(name, setting, work):
    with tuned(setting):
        times = []
        while len(times) < 2 or (sum(times[1:]) < 0.5 and len(times) < 4):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        stages = stage_seconds(work)
    shown = " ".join(f"{stage} {1000 * s:.0f}" for stage, s in stages.items() if s > 0.0015)
    print(f"{name} {setting}: {1000 * min(times):.0f} ms | {shown}", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.stages", description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=GPU_JOBS)
    parser.add_argument("--sweep", nargs="*", default=[], metavar="NAME=VALUE,VALUE")
    parser.add_argument("--scale", type=float, default=1.0)
    options = parser.parse_args()
    settings = [""]
    for sweep in options.sweep:
        name, _, values = sweep.rpartition("=")
        settings += [f"{name}={value}" for value in values.split(",")]
    for name in options.jobs:
        job = GPU_JOBS[name].scaled(options.scale)
        data = job.data()
        for setting in settings:
            _report(name, setting, lambda job=job, data=data: FITS["gputree-cuda"](job, data))


if __name__ == "__main__":
    main()
