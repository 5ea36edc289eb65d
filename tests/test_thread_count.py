"""`n_jobs=None` keeps to the limits that scikit-learn's histogram boosting keeps to."""

import os
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from threadpoolctl import threadpool_limits

from gputree import backends
from gputree.backends import thread_count


@pytest.mark.parametrize(
    ("cores", "limit", "expected"),
    [(8, 3, [3, 3, 2, 1, 12]), (4, 16, [4, 4, 3, 1, 12])],  # a quota leaves OpenMP at every core
)
def test_the_lower_of_the_cores_and_the_limit(monkeypatch, cores, limit, expected):
    monkeypatch.setattr(backends, "_cores", lambda _: cores)
    thread_count(None)
    with threadpool_limits(limit):
        assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 12)] == expected


def test_a_limit_on_blas_alone_is_not_ours():
    unlimited = thread_count(None)
    with threadpool_limits(1, "blas"):
        assert thread_count(None) == unlimited


def test_omp_num_threads():
    code = "from gputree.backends import thread_count as count; print(count(None), count(2))"
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    root = Path(__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, env=environment)
    assert printed.split() == [b"1", b"2"]


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2)([joblib.delayed(thread_count)(None)])
    assert counts == [max(1, joblib.cpu_count() // 2)]
