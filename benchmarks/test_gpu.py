"""The CUDA backend. Data starts on the host, and a fit ends with the model there."""

import pytest

import gputree as gt
from benchmarks import results
from benchmarks.cases import cases
from benchmarks.explainers import time_shap_values
from benchmarks.peers import FITS, THREADS
from benchmarks.processes import cached_kernels, run_script
from benchmarks.stages import GPU_JOBS, stage_seconds
from benchmarks.workloads import Job

pytestmark = pytest.mark.cuda
M = 1_000_000
FOREST, TREE = GPU_JOBS["forest"], GPU_JOBS["tree"]
TARGETS = {"regression": "0.35 s", "classes100": "0.5 s", "text": "0.25 s", "rows10k": "15 ms"}
ALSO = {name: job for name, job in GPU_JOBS.items() if name not in {"forest", "tree", *TARGETS}}
THREADED = {
    "large_tree": TREE._replace(rows=4 * M),
    "forest": FOREST._replace(rows=100_000, depth=None),
    "short_fit": TREE._replace(rows=20_000),
}
ALONE = {"gputree-cuda": True}
BESIDE_XGBOOST = {**ALONE, "xgboost-cuda": True}
FIRST_FIT = """
import gputree
from gputree.synthetic import make_table

X, y = make_table({rows}, 28)
gputree.RandomForestClassifier(10, max_depth=16, backend="cuda").fit(X, y).predict(X)
"""


@pytest.fixture
def time_stages(benchmark, scale):
    def time_stages(job):
        job = job.scaled(scale)
        data = job.data()
        benchmark.extra_info["stages"] = stage_seconds(lambda: FITS["gputree-cuda"](job, data))

    return time_stages


def skip_xgboost_on_the_emulator(library):
    if library == "xgboost-cuda" and results.emulated():
        pytest.skip("XGBoost needs a real GPU")


@pytest.mark.parametrize(
    ("job", "library", "target"),
    [
        *cases("forest1m", FOREST, ALONE, "0.10 s"),
        *(c for name, goal in TARGETS.items() for c in cases(name, GPU_JOBS[name], ALONE, goal)),
        *cases("forest5m", FOREST._replace(rows=5 * M), ALONE, "1.8 s"),
        *cases("tree10m", TREE, BESIDE_XGBOOST, "3x"),
    ],
)
def test_headline_fit(time_fit, time_stages, job, library, target):
    skip_xgboost_on_the_emulator(library)
    time_fit(job, library, target=target)
    if library == "gputree-cuda":
        time_stages(job)


def test_headline_predict(benchmark, measure, scale):
    import cupy

    job = FOREST.scaled(scale)
    data = job.data()
    model, X = FITS["gputree-cuda"](job, data), cupy.asarray(data.X)

    def predict():
        model.predict(X)
        cupy.cuda.runtime.deviceSynchronize()

    predict()
    name = f"predict {job.rows:,} rows of a CuPy array, {job.trees} trees of depth {job.depth}"
    measure(predict, name, "gputree-cuda", target="50 ms")
    predicted = model.predict(cupy.asarray(data.X_test)).get()
    benchmark.extra_info["score"] = job.score(predicted, data.y_test)


@pytest.mark.parametrize("library", BESIDE_XGBOOST)
def test_shap_values(measure, benchmark, scale, library):
    skip_xgboost_on_the_emulator(library)
    job = Job("forest", 50_000, 8, None, 12, 100).scaled(scale)
    time_shap_values(measure, benchmark, job, max(40, int(10_000 * scale)), library, target="3x")


def test_quantiles(measure, scale):
    job = Job("forest", M, 28, None, 16, 100).scaled(scale)
    data = job.data()

    def work(trees=job.trees):
        model = gt.RandomForestQuantileRegressor(trees, max_depth=job.depth, backend="cuda")
        return model.fit(data.X, data.y).predict(data.X_test, [0.05, 0.5, 0.95])

    work(2)
    measure(
        work, f"quantile forest, {job}; 3 quantiles of {len(data.X_test):,} rows", "gputree-cuda"
    )


@pytest.mark.parametrize("threads", [1, 2, 4, 8, 16])
@pytest.mark.parametrize("job", THREADED.values(), ids=THREADED)
def test_threads(measure, scale, job, threads):
    """The CPU's backend, since machines with a GPU have the cores."""
    if threads > THREADS:
        pytest.skip(f"this machine has {THREADS} cores")
    job = job.scaled(scale)
    data, limited = job.data(), job._replace(options=(("n_jobs", threads),))
    FITS["gputree"](limited._replace(trees=min(job.trees, 2)), data.head(200_000))
    way = f"{threads} thread{'s' * (threads > 1)}"
    measure(lambda: FITS["gputree"](limited, data), job, way, table="threads", repeat_seconds=1)


@pytest.mark.parametrize("job", ALSO.values(), ids=ALSO)
def test_also(time_fit, time_stages, job):
    time_fit(job, "gputree-cuda")
    time_stages(job)


@pytest.mark.parametrize(
    ("job", "library"),
    [
        case
        for job in [
            *(TREE._replace(rows=rows) for rows in (1000, 10_000, 30_000, 100_000, 300_000, M)),
            *(FOREST._replace(rows=rows) for rows in (300, 1000, 3000, 10_000, 100_000)),
        ]
        for case in cases(f"{job.kind}{job.rows}", job, {**ALONE, "gputree": True})
    ],
)
def test_crossover_fit(time_fit, job, library):
    time_fit(job, library, table="crossover", repeat_seconds=0.3)


@pytest.mark.parametrize("library", ["gputree-cuda", "gputree"])
@pytest.mark.parametrize("rows", [1000, 10_000, 100_000, M])
def test_crossover_predict(measure, scale, rows, library):
    job = FOREST._replace(rows=100_000).scaled(scale)
    model = FITS[library](job, job.data())
    X = FOREST._replace(rows=rows).scaled(scale).data().X
    model.predict(X)
    name = f"predict {len(X):,} rows on the host, {job.trees} trees of depth {job.depth}"
    measure(lambda: model.predict(X), name, library, table="crossover", repeat_seconds=0.3)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.mark.parametrize("process", ["first", "second"])
def test_compile(benchmark, measure, scale, cache, process):
    script = FIRST_FIT.format(rows=max(200, int(100_000 * scale)))
    if process == "second" and not cached_kernels(cache):
        run_script(script, cache)
    before = cached_kernels(cache)
    name = f"the {process} process after installing: import, fit and predict"
    measure(lambda: run_script(script, cache), name, "gputree-cuda", repeat_seconds=0)
    benchmark.extra_info["kernels_compiled"] = len(cached_kernels(cache) - before)


def test_rows100m(time_fit):
    time_fit(TREE._replace(rows=100 * M), "gputree-cuda")
