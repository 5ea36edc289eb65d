"""Options, kinds of table and methods beyond the plain fit, each on a small and a large input."""

import pickle

import pytest

from benchmarks.cases import cases
from benchmarks.peers import FITS
from benchmarks.workloads import Job

SIZES = [Job("forest", 3000, 17, trees=50), Job("forest", 120_000, 23, trees=10)]
MANY_CLASSES = Job("forest", 30_000, 20, classes=700, trees=10)
INTELEX = {"gputree": True, "intelex": True, "scikit-learn": False}
SKLEARN = {"gputree": True, "scikit-learn": True}  # where intelex hands the job to scikit-learn
ALONE = {"gputree": True}


def variants(job):
    yield job, INTELEX
    yield job._replace(table="frame"), ALONE
    yield job._replace(table="weighted"), INTELEX
    yield job._replace(table="gaps"), SKLEARN
    yield job._replace(table="text and gaps"), SKLEARN
    yield job._replace(options=(("criterion", "entropy"),)), SKLEARN
    yield job._replace(options=(("oob_score", True),)), INTELEX
    yield (
        job._replace(options=(("monotonic_cst", (1, -1, 1) + (0,) * (job.features - 3)),)),
        SKLEARN,
    )
    yield job._replace(rows=job.rows // 4, features=1000), INTELEX
    yield job._replace(classes=100), INTELEX
    yield job._replace(kind="extra trees"), INTELEX


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("job", "library"),
    [case for size in SIZES for job, peers in variants(size) for case in cases(job, job, peers)]
    + cases(MANY_CLASSES, MANY_CLASSES, INTELEX),
)
def test_fit(time_fit, job, library):
    time_fit(job, library, repeat_seconds=0.7)


METHODS = {
    "apply": lambda forest, X: forest.apply(X),
    "pickle and load": lambda forest, X: pickle.loads(pickle.dumps(forest)),
    "importances": lambda forest, X: forest.feature_importances_,
}


@pytest.mark.parametrize("method", METHODS, ids=lambda name: name.split()[0])
@pytest.mark.parametrize(
    ("job", "library"), [case for job in SIZES for case in cases(job, job, SKLEARN)]
)
def test_method(benchmark, scale, job, library, method):
    job = job.scaled(scale)
    data = job.data()
    saved = pickle.dumps(FITS[library](job, data).fitted)
    benchmark.group, benchmark.extra_info["library"] = f"{method}: {job}", library
    # Each round gets a new copy, so that it cannot reuse what an earlier one computed.
    benchmark.pedantic(
        METHODS[method],
        setup=lambda: ((pickle.loads(saved), data.X), {}),
        rounds=5,
        warmup_rounds=1,
    )
