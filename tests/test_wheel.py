"""A wheel holds every source file under the one package, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("setuptools", minversion="77")
    source = tmp_path_factory.mktemp("source")
    for name in ("gputree", "kernels"):
        caches = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=caches)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as archive:
        yield archive


def test_contents(wheel):
    def files(folder):
        paths = (path.relative_to(ROOT) for path in (ROOT / folder).rglob("*") if path.is_file())
        return {path.as_posix() for path in paths if "__pycache__" not in path.parts}

    expected = files("gputree") | {f"gputree/{name}" for name in files("kernels")}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_it_installs_without_cuda(wheel):
    (name,) = (name for name in wheel.namelist() if name.endswith("/METADATA"))
    lines = wheel.read(name).decode().splitlines()
    needs = [line for line in lines if line.startswith("Requires-Dist") and "extra ==" not in line]
    assert needs
    assert not [line for line in needs if "cuda" in line or "cupy" in line]


def test_it_trains_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path)
    script = """
import os, gputree
from gputree.kernels import node
assert os.path.samefile(node.__file__, "gputree/kernels/node.py")
assert gputree.DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]).predict([[2]]) == ["b"]
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
