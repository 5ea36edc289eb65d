"""The disk cache, seen from new processes, on a copy of the kernels and one tiny kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.compiled
ROOT = Path(__file__).parents[2]
SCRIPT = """
import sys
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.routing import feature_of

@kernel
def feature(link):
    return feature_of(link)

exec(sys.argv[1])
print(feature(3 << 34), "cached" if feature.stats.cache_hits else "compiled")
"""
FULL_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
"""


@pytest.fixture
def run(tmp_path):
    package = tmp_path / "gputree"
    shutil.copytree(ROOT / "kernels", package / "kernels", ignore=shutil.ignore_patterns("__pyc*"))
    (package / "__init__.py").touch()
    (tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(first=""):
        command = [sys.executable, "-B", "script.py", first]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert run() == "3 compiled"
    return run


def edit_the_callee(folder):
    path = folder / "gputree/kernels/routing.py"
    path.write_text(path.read_text().replace("return link >> 34", "return link >> 33"))


def test_editing_a_callee_in_another_file_compiles_anew(run, tmp_path):
    assert run() == "3 cached"
    edit_the_callee(tmp_path)
    assert (run(), run()) == ("6 compiled", "6 cached")


def test_a_damaged_file_is_replaced(run, tmp_path):
    (path,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    whole = path.read_bytes()
    middle = len(whole) // 2
    for damaged in (b"", whole[:middle], whole[:middle] + bytes(500) + whole[middle + 500 :]):
        path.write_bytes(damaged)
        assert run() == "3 compiled"
    assert run() == "3 cached"


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_costs_only_the_compilation(run, tmp_path):
    edit_the_callee(tmp_path)
    before = sorted((tmp_path / "cache").rglob("*"))
    assert run(FULL_DISK) == "6 compiled"
    assert sorted((tmp_path / "cache").rglob("*")) == before
    assert run() == "6 compiled"  # and not the stale kernel that could not be replaced


def test_a_cache_folder_that_is_lost_costs_only_the_compilation(run):
    lose = "import pathlib, shutil; shutil.rmtree('cache'); pathlib.Path('cache').touch()"
    assert run(lose) == "3 compiled"
