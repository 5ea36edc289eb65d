"""The CPU backend beside its peers: same threads, warm, from float32 arrays."""

import pandas as pd
import pytest

from benchmarks.cases import cases
from benchmarks.peers import FITS, cpu_peers
from benchmarks.processes import run_script
from benchmarks.workloads import Job, real_table

TREES = [
    Job("tree", rows, features, classes, depth)
    for rows, features, classes in [(1_000_000, 28, 2), (500_000, 54, 7), (400_000, 90, None)]
    for depth in (12, None)
]
# A regression forest searches every feature at every node, so fewer trees take as long.
FORESTS = [
    Job("forest", 200_000, features, classes, depth, trees)
    for features, classes, trees in [(28, 2, 20), (54, 7, 20), (28, None, 8)]
    for depth in (12, None)
]
SMALL = [Job("tree", 150, 4, 3), Job("tree", 100_000, 28, options=(("max_bins", None),))]
OURS = {"gputree": True}
BESIDE_SKLEARN = {**OURS, "scikit-learn": True}
IRIS = """
from sklearn.datasets import load_iris
from {module} import DecisionTreeClassifier

X, y = load_iris(return_X_y=True)
DecisionTreeClassifier().fit(X, y).predict(X)
"""


@pytest.mark.parametrize(
    ("job", "library", "target"),
    [
        *(case for job in TREES for case in cases(job, job, OURS | cpu_peers(job), "4x")),
        *(case for job in FORESTS for case in cases(job, job, OURS | cpu_peers(job), "2x")),
        *(case for job in SMALL for case in cases(job, job, BESIDE_SKLEARN, "1x")),
    ],
)
def test_fit(time_fit, job, library, target):
    time_fit(job, library, target=target)


@pytest.mark.parametrize(
    ("job", "library"), cases("default", FORESTS[1], OURS | cpu_peers(FORESTS[1]))
)
def test_real_table(time_fit, scale, table_path, job, library):
    data, classes = real_table(table_path)
    rows, features = data.X.shape
    if rows < 1000:
        pytest.skip("too small to time")
    trees = 100 if rows < 100_000 else 10
    job = job._replace(rows=rows, features=features, classes=classes, trees=trees).scaled(scale)
    data = data.coded(fill_gaps=True).head(job.rows)
    time_fit(job, library, data, f"{table_path.stem}: {job}", target="2x")


# Other questions of the real tables: the column to predict, and the features.
RECAST = {
    "flights": ("target", lambda frame: frame.columns[:9]),
    "adult": ("workclass", lambda frame: frame.columns.drop("workclass")),
}


@pytest.mark.parametrize("name", RECAST)
@pytest.mark.parametrize("library", ["gputree", "intelex"])
def test_recast_table(time_fit, pytestconfig, scale, tmp_path, name, library):
    folder, (target, features) = pytestconfig.option.tables, RECAST[name]
    if not (folder and (folder / f"{name}.parquet").exists()):
        pytest.skip(f"--tables has no {name}")
    frame = pd.read_parquet(folder / f"{name}.parquet").dropna(subset=target)
    frame[[*features(frame), target]].to_parquet(tmp_path / name)
    data, classes = real_table(tmp_path / name, most_rows=80_000)
    job = Job("forest", *data.X.shape, classes, trees=100).scaled(scale)
    time_fit(
        job, library, data.coded(fill_gaps=True).head(job.rows), f"{name}: {job}", target="2.5x"
    )


SHALLOW = Job("forest", 20_000, 28, depth=12, trees=100)
DEEP = SHALLOW._replace(depth=None)
PREDICTORS = {**BESIDE_SKLEARN, "intelex": True, "ydf": True, "xgboost": True}


@pytest.mark.parametrize(
    ("job", "library", "rows", "target"),
    [
        *cases("depth12", SHALLOW, PREDICTORS | {"lightgbm": False}, 100_000, "3x"),
        *cases("full_depth", DEEP, PREDICTORS | {"xgboost": False}, 100_000, "2x"),
        *cases("one_row", DEEP, BESIDE_SKLEARN, 1, "20x"),
    ],
)
def test_predict(benchmark, measure, scale, job, library, rows, target):
    job = job.scaled(scale)
    data = job.data()
    model = FITS[library](job, data)
    benchmark.extra_info["score"] = job.score(model.predict(data.X_test), data.y_test)
    X = job._replace(rows=rows).scaled(scale).data().X
    if rows == 1 and library == "scikit-learn":
        model.fitted.set_params(n_jobs=None)  # its threads would only slow one row down
    model.predict(X)
    name = f"predict {f'{len(X):,} rows' if rows > 1 else 'one row'} with {job}"
    measure(lambda: model.predict(X), name, library, target=target)


@pytest.mark.parametrize("library", BESIDE_SKLEARN)
def test_new_process(measure, library):
    script = IRIS.format(module="gputree" if library == "gputree" else "sklearn.tree")
    run_script(script)
    name = "a new process imports, fits iris and predicts"
    measure(lambda: run_script(script), name, library, target="0.5x", repeat_seconds=4)


def test_first_fit_gputree(measure, tmp_path):
    script = IRIS.format(module="gputree")
    name = "the same just after installing, with compilation"
    measure(lambda: run_script(script, tmp_path), name, target="10 s more", repeat_seconds=0)


def test_a_further_kind_gputree(measure, tmp_path):
    script = IRIS.format(module="gputree")
    run_script(script, tmp_path)
    script, name = script.replace("Classifier", "Regressor"), "then the same with a regressor"
    measure(lambda: run_script(script, tmp_path), name, target="5 s more", repeat_seconds=0)
