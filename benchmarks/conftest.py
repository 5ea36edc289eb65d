"""Options and fixtures. Every use of `benchmark` becomes a record in a result file.

A module is a table, `benchmark.group` is its row, and `extra_info["library"]` is its column.
"""

import contextlib
import functools
import time
from pathlib import Path

import pytest

from benchmarks import memory, results
from benchmarks.peers import FITS

_MOST_ROUNDS = 200
_WARM_UP_ROWS = 2000


def pytest_addoption(parser):
    add = parser.getgroup("gputree").addoption
    add("--scale", type=float, default=1.0, help="share of the rows to use, for a rehearsal")
    add("--tables", type=Path, help="folder of Parquet files, each with its target last")
    add("--all-peers", action="store_true", help="also time peers that are far from the fastest")
    add("--whole-tables", action="store_true", help="score on every row of the large real tables")
    add("--output", type=Path, default=results.FOLDER, help="folder for the result files")
    add("--commit", help="the commit to record, where git cannot tell")


def pytest_generate_tests(metafunc):
    if "table_path" in metafunc.fixturenames:
        folder = metafunc.config.option.tables
        paths = sorted(folder.glob("*.parquet")) if folder else []
        metafunc.parametrize("table_path", paths, ids=[path.stem for path in paths])


def pytest_collection_modifyitems(config, items):
    if not config.option.all_peers:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow_peer")])
        items[:] = [item for item in items if not item.get_closest_marker("slow_peer")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        from gputree.backends import backend_problems

        if problem := backend_problems()["cuda"]:
            pytest.skip(problem)


@functools.cache
def _result_file(config, device):
    option = config.option
    return results.ResultFile(option.output, device, option.scale, option.commit)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    yield  # raises where the test failed, which leaves no record
    benchmark = item.funcargs.get("benchmark")
    if benchmark is not None and benchmark.stats:
        stats = benchmark.stats.stats
        figures = {"library": "gputree", "seconds": stats.median, "rounds": stats.rounds}
        figures |= {"table": item.path.stem.removeprefix("test_"), **benchmark.extra_info}
        device = "gpu" if item.get_closest_marker("cuda") else "cpu"
        _result_file(item.config, device).add(job=benchmark.group or item.name, **figures)


@pytest.fixture(scope="session")
def scale(pytestconfig):
    return pytestconfig.option.scale


@pytest.fixture
def measure(benchmark, scale):
    """`measure(work, job, library, **figures)` times `work()` and returns its result.

    Quick work is repeated, and the median counts. Warming up is left to the caller.
    """

    def measure(work, job, library="gputree", *, repeat_seconds=1.5, **figures):
        benchmark.group = str(job)
        benchmark.extra_info.update(library=library, **figures)
        busy = time.process_time()
        result = benchmark.pedantic(work, rounds=1)
        times = benchmark.stats.stats.data
        while sum(times) < repeat_seconds * min(scale, 1) and len(times) < _MOST_ROUNDS:
            del result  # two models at once would count as memory that one fit takes
            start = time.perf_counter()
            result = work()
            benchmark.stats.update(time.perf_counter() - start)
        benchmark.extra_info["busy_cores"] = (time.process_time() - busy) / sum(times)
        return result

    return measure


@pytest.fixture
def time_fit(request, benchmark, measure, scale):
    """`time_fit(job, library)` records a warm fit's time, memory and held-out score."""

    def time_fit(job, library, data=None, name=None, **figures):
        if data is None:
            job = job.scaled(scale)
            data = job.data()
        if not library.startswith("gputree"):
            data = data.coded()
        fit, info = FITS[library], benchmark.extra_info
        fit(job._replace(trees=min(job.trees, 2)), data.head(_WARM_UP_ROWS))
        # Larger tables reach further kernels, which must be compiled before the clock starts.
        if library == "gputree-cuda":
            with memory.device_peak(info):
                fit(job, data)
        elif library == "gputree":
            fit(job._replace(trees=min(job.trees, 2)), data)
        on_gpu = request.node.get_closest_marker("cuda")
        with contextlib.nullcontext() if on_gpu else memory.host_peak(info):
            model = measure(lambda: fit(job, data), name or job, library, **figures)
        info["score"] = job.score(model.predict(data.X_test), data.y_test)
        info["table_bytes"] = 4 * job.rows * job.features
        return model

    return time_fit
