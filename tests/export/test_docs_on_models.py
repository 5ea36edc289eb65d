"""Runs each page's code, and compares what a block prints with the text block after it."""

import importlib.util
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
NEEDS = {
    "tutorial.md": ["matplotlib"],
    "exporting.md": ["shap", "treelite", "onnx", "onnxruntime"],
    "data.md": [],
    "serving.md": [],
    "model-file.md": [],
    "large-tables.md": [],
    "explaining.md": ["matplotlib", "shap"],
    "intervals.md": ["matplotlib"],
}


@pytest.mark.parametrize("page", NEEDS)
def test_page_prints_and_draws_what_it_shows(page, tmp_path, monkeypatch, capsys):
    for library in NEEDS[page]:
        pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    text, names = (DOCS / page).read_text(encoding="utf-8"), {}
    blocks = BLOCK.findall(text)
    assert blocks
    for code, shown in blocks:
        if "import mlflow" in code and not importlib.util.find_spec("mlflow"):
            continue  # it is too large for the test extra
        exec(code, names)
        assert capsys.readouterr().out.strip() == shown.strip()
    for picture in re.findall(r"\]\(images/(.*?)\)", text):
        assert (tmp_path / picture).exists() and (DOCS / "images" / picture).exists()
    if "plt" in names:
        names["plt"].close("all")
