"""Held-out scores of 20 default trees on the tables in `kinds`, named as in `test_accuracy`."""

import numpy as np
import pytest

from benchmarks.kinds import KINDS
from benchmarks.peers import FITS
from benchmarks.workloads import Job, Split

SPLITS = 2


@pytest.mark.parametrize("library", ["gputree", "gputree-frame", "scikit-learn"])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: KINDS[kind][0].__name__)
def test_score(benchmark, measure, scale, kind, library):
    make, rows = KINDS[kind]
    rows = max(1000, int(rows * scale))
    if library == "gputree-frame" and make(np.random.default_rng(0), 1000)[0] is None:
        pytest.skip("the frame is the same as the array")

    def one_split(seed):
        frame, numbers, y = make(np.random.default_rng(seed), rows)
        X, cut = frame if library == "gputree-frame" else numbers, rows * 3 // 4
        classes = None if y.dtype.kind == "f" else int(y.max()) + 1
        job = Job("forest", cut, X.shape[1], classes, trees=20, options=(("random_state", seed),))
        model = FITS[library.removesuffix("-frame")](job, Split(X[:cut], y[:cut], X[cut:], y[cut:]))
        return job.score(model.predict(X[cut:]), y[cut:])

    name = f"{kind} ({rows:,} rows)"
    scores = measure(lambda: [*map(one_split, range(SPLITS))], name, library, repeat_seconds=0)
    benchmark.extra_info.update(score=np.mean(scores), scores=scores, seconds=None)
    del benchmark.extra_info["busy_cores"]
