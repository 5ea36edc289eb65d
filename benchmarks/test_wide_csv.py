"""`gputree train` on a short, wide table, as a whole process."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from benchmarks.processes import run_script

pytest.importorskip("duckdb")

ROWS, FEATURES = 200, 5000
WRITERS = {"Parquet": pa.parquet.write_table, "CSV": pa.csv.write_csv}
COMMAND = """
from gputree.cli import run
raise SystemExit(run(["train", {file!r}, "--target", "target", "--backend", "numpy",
    "-o", {file!r} + ".gputree"]))
"""


@pytest.mark.parametrize("form", WRITERS)
def test_train(measure, scale, tmp_path, form):
    """The target: a CSV takes about as long as Parquet."""
    columns = np.random.default_rng(0).random((max(10, int(FEATURES * scale)), ROWS))
    table = pa.table({**{f"x{k}": c for k, c in enumerate(columns)}, "target": columns[0] > 0.5})
    WRITERS[form](table, file := str(tmp_path / f"wide.{form.lower()}"))
    script = COMMAND.format(file=file)
    run_script(script)  # compiles
    measure(lambda: run_script(script), f"100 trees, {ROWS} x {len(columns):,}", form)
