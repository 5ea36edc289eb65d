"""`gputree train` on a CSV, as a whole process, beside a script that reads and fits."""

import pyarrow as pa
import pyarrow.csv
import pytest

from benchmarks.processes import run_script
from benchmarks.workloads import Job

pytest.importorskip("duckdb")

JOB = Job("forest", 1_000_000, 28, trees=100)

LIBRARY = """
import duckdb, gputree
table = duckdb.read_csv({file!r}).to_arrow_table()
model = gputree.RandomForestClassifier({trees}, random_state=0, backend={backend!r})
model.fit(table.drop_columns("target"), table["target"].to_numpy())
"""
COMMAND = """
from gputree.cli import run
raise SystemExit(run(["train", {file!r}, "--target", "target", "--trees", "{trees}",
    "--backend", {backend!r}, "-o", {file!r} + ".gputree"] + {more}))
"""
SCRIPTS = {
    "DuckDB and fit": (LIBRARY, []),
    "gputree train": (COMMAND, []),
    "gputree train --no-score": (COMMAND, ["--no-score"]),
}


def write_csv(path, rows):
    X, y = JOB._replace(rows=rows).data()[:2]
    columns = {f"x{index}": column for index, column in enumerate(X.T)}
    pa.csv.write_csv(pa.table({**columns, "target": y}), path)
    return str(path)


@pytest.fixture(scope="module")
def files(tmp_path_factory, scale):
    folder, rows = tmp_path_factory.mktemp("cli"), JOB.scaled(scale).rows
    return write_csv(folder / "small.csv", rows // 10), write_csv(folder / "large.csv", rows)


@pytest.mark.parametrize("library", SCRIPTS)
@pytest.mark.parametrize("backend", ["numpy", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_train(measure, scale, files, backend, library):
    """The target: `gputree train` takes at most 1.3 times as long as the script."""
    job, (script, more) = JOB.scaled(scale), SCRIPTS[library]
    settings = {"backend": backend, "more": more}
    run_script(script.format(file=files[0], trees=min(job.trees, 30), **settings))  # compiles
    script = script.format(file=files[1], trees=job.trees, **settings)
    measure(lambda: run_script(script), f"CSV, {job}", library)
