"""Rewrites the tables in docs/performance.md, and the charts, from benchmarks/results.

A table sits between `<!-- results FILE TABLE -->` and `<!-- end -->`.
"""

import argparse
import json
import re
from pathlib import Path

from benchmarks import charts, results, tables

DOCS = results.ROOT / "docs"
_REGION = re.compile(r"(<!-- results (\w+) (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _measured(path):
    content = json.loads(path.read_text())
    if content["emulated"] or content["scale"] != 1:
        raise SystemExit(f"{path} is from a rehearsal, so its times stay out of the docs.")
    return content


def update(new_files=(), folder=results.FOLDER, docs=DOCS, replace=False):
    for path in new_files:
        content = _measured(path)
        name = "gpu.json" if "gpu" in content["machine"] else "cpu.json"
        results.merge(folder / name, content, replace)
    paths = [folder / "cpu.json", folder / "gpu.json"]
    contents = {path.stem: _measured(path) for path in paths if path.exists()}

    def fill(region):
        opening, name, table, closing = region.groups()
        text = name in contents and tables.render(contents[name], table)
        return f"{opening}\n{text or 'Not measured yet.'}\n\n{closing}"

    page = docs / "performance.md"
    page.write_text(_REGION.sub(fill, page.read_text("utf-8")), "utf-8")
    for name, content in contents.items():
        charts.draw(content, name, docs / f"{name}.svg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="result files to merge in first")
    parser.add_argument("--replace", action="store_true", help="drop their tables' earlier rows")
    options = parser.parse_args()
    update(options.files, replace=options.replace)
