"""SHAP values beside XGBoost's, for the same number of nodes, and shap's, of the same forest."""

import pytest

from benchmarks.explainers import time_shap_values
from benchmarks.workloads import Job

FULL = Job("forest", 15_000, 8, None, trees=25)
CASES = {
    "one_row": (FULL, 1, ""),
    "8_rows": (FULL, 8, ""),
    "full_depth": (FULL, 128, "3x XGBoost, 20x shap"),
    "depth_6": (Job("forest", 15_000, 28, None, 6, 100), 4096, "3x XGBoost"),
    "two_classes": (Job("forest", 15_000, 28, 2, 16, 25), 256, "3x XGBoost, 20x shap"),
}


@pytest.mark.parametrize("library", ["gputree", "xgboost", "shap"])
@pytest.mark.parametrize(("job", "rows", "target"), CASES.values(), ids=CASES)
def test_shap_values(measure, benchmark, scale, job, rows, target, library):
    rows = max(1, int(rows * scale))
    time_shap_values(measure, benchmark, job.scaled(scale), rows, library, target=target)
