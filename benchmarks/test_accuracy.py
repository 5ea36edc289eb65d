"""Held-out scores on real tables with default parameters, averaged over splits and seeds.

"gputree" and "scikit-learn" get text as integer codes with gaps filled, and "gputree-frame" gets
the table as it was read. The scores do not depend on how busy the machine is.
"""

import numpy as np
import pytest

from benchmarks.peers import FITS
from benchmarks.workloads import Job, real_table

# scikit-learn takes minutes for each regression forest on a large table.
MOST_ROWS = {"classification": 50_000, "regression": 25_000}
SPLITS_FROM_ROWS = {0: 20, 1000: 8, 10_000: 3}  # small tables give noisy scores
NOISE_LEVELS = 5000
KINDS = {"tree": "one tree", "forest": "random forest", "extra trees": "extra trees"}


@pytest.fixture
def score(benchmark, measure, pytestconfig, scale, table_path):
    whole, classes = real_table(table_path)
    rows = len(whole.y) + len(whole.y_test)
    if not pytestconfig.option.whole_tables:
        rows = min(rows, MOST_ROWS["classification" if classes else "regression"])

    def score(kind, library, noise=False):
        job = Job(kind, rows, whole.X.shape[1], classes, trees=100).scaled(scale)
        splits = min(n for least, n in SPLITS_FROM_ROWS.items() if rows >= least)
        splits = max(splits, 5) if kind == "tree" else splits

        def one_split(seed):
            data = real_table(table_path, seed, job.rows)[0]
            if noise:
                data = _with_noise(data, np.random.default_rng(seed))
            if library != "gputree-frame":
                data = data.coded(fill_gaps=True)
            seeded = job._replace(options=(("random_state", seed),))
            model = FITS[library.removesuffix("-frame")](seeded, data)
            return job.score(model.predict(data.X_test), data.y_test)

        name = f"{table_path.stem} ({job.rows:,} rows), {KINDS[kind]}"
        benchmark.extra_info["table"] = "noise" if noise else "accuracy"
        scores = measure(lambda: [*map(one_split, range(splits))], name, library, repeat_seconds=0)
        # The time includes reading and encoding the table, so it is not kept.
        benchmark.extra_info.update(score=np.mean(scores), scores=scores, seconds=None)
        del benchmark.extra_info["busy_cores"]

    score.has_text_or_gaps = bool(
        whole.X.select_dtypes(exclude=["number", "bool"]).shape[1] or whole.X.isna().any(axis=None)
    )
    return score


def _with_noise(data, rng):
    def add(X):
        return X.assign(noise=[f"id {n}" for n in rng.integers(NOISE_LEVELS, size=len(X))])

    return data._replace(X=add(data.X), X_test=add(data.X_test))


@pytest.mark.parametrize("library", ["gputree", "gputree-frame", "scikit-learn"])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.replace(" ", "_"))
def test_score(score, kind, library):
    if library == "gputree-frame" and not score.has_text_or_gaps:
        pytest.skip("the frame is the same as the array")
    score(kind, library)


@pytest.mark.parametrize("library", ["gputree-frame", "scikit-learn"])
def test_random_text_column(score, library):
    if not score.has_text_or_gaps:
        pytest.skip("measured on the tables with text")
    score("forest", library, noise=True)
