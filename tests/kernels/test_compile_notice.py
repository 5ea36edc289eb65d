"""A kernel that is about to compile says so on a terminal, and nowhere else."""

import sys
import threading

import pytest

from gputree.cli import terminal
from gputree.kernels.jit import events
from gputree.kernels.jit.cpu import kernel

pytestmark = pytest.mark.compiled


def double(number):
    return 2 * number


def nothing(number):
    pass


@pytest.fixture
def said(monkeypatch, tmp_path, capsys):
    """What some work prints in a new process, whose cache folder is that of the last."""

    def said(work, on_terminal=True):
        monkeypatch.setattr(events, "_unsaid", {name: threading.Lock() for name in events._unsaid})
        monkeypatch.setattr(sys.stderr, "isatty", lambda: on_terminal)
        work()
        return capsys.readouterr().err

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return said


def compile_twice():
    assert [kernel(double)(number) for number in (1, 1.5)] == [2, 3]


def test_once_and_only_before_compiling(said):
    assert said(compile_twice).count("compiling CPU kernels. They are cached") == 1
    assert said(compile_twice) == ""


def test_not_in_a_log(said):
    assert said(compile_twice, on_terminal=False) == ""


def test_under_the_command_s_bar(said):
    def work():
        with terminal.progress("Training"):
            compile_twice()

    assert said(work).count("compiling CPU kernels") == 1


def test_without_a_cache_folder(said, monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert "set NUMBA_CACHE_DIR" in said(compile_twice)


def test_for_the_gpu(said, emulator):
    from gputree.kernels.cuda.launch import Kernel

    assert "compiling GPU kernels" in said(lambda: Kernel(nothing)(1, 1, 0))
