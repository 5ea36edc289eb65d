"""How time and memory follow the rows and the columns."""

import pytest

from benchmarks.workloads import Job

SHAPES = [(40_000, 20), (400_000, 20), (4_000_000, 20), (40_000, 200), (40_000, 2000)]
JOBS = [
    *(Job("tree", *shape, depth=12) for shape in SHAPES),
    *(Job("forest", rows // 4, features, trees=8) for rows, features in SHAPES),
]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: f"{job.kind}_{job.rows}x{job.features}")
def test_gputree(time_fit, job):
    time_fit(job, "gputree", repeat_seconds=0.7)
