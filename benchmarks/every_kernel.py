"""Small fits that reach every CUDA kernel, for compute-sanitizer. Each must equal the CPU's."""

import warnings

import cupy
import numpy as np

import gputree as gt
from benchmarks.workloads import Job

ROWS = 6000  # enough for stored histograms, and for a sibling's to be subtracted
FOREST = {"n_estimators": 2, "max_depth": 9}
CASES = [
    (gt.DecisionTreeClassifier(max_depth=9), 2, ""),
    (gt.DecisionTreeClassifier(max_depth=5), 5, "gaps"),
    (gt.DecisionTreeClassifier(max_depth=3), 120, "frame"),
    (gt.DecisionTreeRegressor(max_depth=5), None, ""),
    (gt.DecisionTreeClassifier(criterion="entropy", max_depth=4), 120, "weighted"),
    (gt.DecisionTreeRegressor(max_bins=None, max_depth=4), None, "gaps"),
    (gt.DecisionTreeRegressor(max_bins=3, max_leaf_nodes=60), None, "weighted"),
    (gt.RandomForestClassifier(**FOREST, oob_score=True), 3, "text and gaps"),
    (gt.ExtraTreesRegressor(**FOREST), None, "text and gaps"),
]


def main():
    warnings.filterwarnings("ignore", "Some inputs do not have OOB")  # of so few trees
    for estimator, classes, table in CASES:
        data = Job("tree", ROWS, 7, classes, table=table).data()
        leaves = {}
        for backend in ("numpy", "cuda"):
            on_device = backend == "cuda" and not table
            X = cupy.asarray(data.X) if on_device else data.X
            estimator.set_params(backend=backend, random_state=0)
            estimator.fit(X, data.y, sample_weight=data.weights)
            leaves[backend] = cupy.asnumpy(estimator.apply(X)), cupy.asnumpy(estimator.predict(X))
        for on_cpu, on_gpu in zip(*leaves.values(), strict=True):
            np.testing.assert_array_equal(on_gpu, on_cpu)
        print("same on both backends:", type(estimator).__name__, table)


if __name__ == "__main__":
    main()
