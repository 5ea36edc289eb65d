"""A model is fitted, used and saved after the main thread has ended."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gputree as gt
from growth_cases import assert_identical, estimator, table

# Nothing but `gputree` is imported beforehand, so every lazy import happens at exit too.
PROGRAM = """
import atexit, sys, threading
import gputree

def work(name):
    import numpy as np, pandas as pd
    from gputree.backends import backend_problems

    print(name, sorted(backend_problems()))
    with np.load(f"{sys.argv[1]}/table.npz") as table:
        X, y = pd.DataFrame(table["X"]), table["y"]
    model = gputree.RandomForestClassifier(4, random_state=0, n_jobs=2).fit(X, y)
    np.save(f"{sys.argv[1]}/{name}.npy", model.predict_proba(X))
    model.save(f"{sys.argv[1]}/{name}.gputree")
    gputree.load(f"{sys.argv[1]}/{name}.gputree").score(X, y)

def outlive():
    threading.main_thread().join()
    work("thread")

threading.Thread(target=outlive).start()
atexit.register(work, "atexit")
"""


def test_fit_predict_and_save_at_exit(tmp_path):
    X, y = table("gini", 40_000)
    expected = gt.RandomForestClassifier(4, random_state=0, backend="numpy").fit(X, y)
    np.savez(tmp_path / "table.npz", X=X, y=y)
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, tmp_path],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"GPUTREE_BACKEND": "numpy"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    for name in ("thread", "atexit"):
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), expected.predict_proba(X))
        assert_identical(gt.load(tmp_path / f"{name}.gputree"), expected, X)


@pytest.mark.parametrize("allowed", [0, 1])
def test_work_goes_on_where_threads_cannot_start(backend, allowed, monkeypatch):
    """As at the exit of Python 3.12. On CUDA this covers the probe and the large copies."""
    from gputree.kernels.cuda import diagnosis

    def start(thread):
        if sum(other.name == "gputree" for other in threading.enumerate()) >= allowed:
            raise RuntimeError("can't create new thread at interpreter shutdown")
        really_start(thread)

    X, y = table("gini", 40_000 if backend == "numpy" else 200)
    expected = estimator("gini", max_depth=3, backend="numpy").fit(X, y)
    really_start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", start)
    monkeypatch.setattr("gputree.kernels.cuda.tuning.TUNING.copy_bytes", 256)
    diagnosis._once.cache_clear()
    model = estimator("gini", max_depth=3, backend=backend, n_jobs=4).fit(X, y)
    assert_identical(model, expected, X)
