"""What NUMBA_DISABLE_JIT=1 checks. `.ci/run` runs the stages' and some growth tests under it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gputree.kernels.jit.pointers import Pointer

OVERRUN = """
import gputree
from gputree.kernels.cpu import scratch

scratch.TILE = 2
gputree.DecisionTreeClassifier(backend="numpy").fit([[0], [1], [2]], [0, 1, 0])
"""


@pytest.mark.parametrize("index", [-2, 2])
def test_a_pointer_stays_within_its_array(index):
    pointer = Pointer(np.arange(3), 1)
    assert (pointer[-1], pointer[1]) == (0, 2)
    with pytest.raises(IndexError):
        pointer[index]
    with pytest.raises(IndexError):
        pointer[index] = 0


def test_an_overrun_in_a_kernel_names_its_line():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command, root = [sys.executable, "-c", OVERRUN], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert "count.py" in result.stderr
    assert "IndexError: a kernel reached item 2 of an array of 2" in result.stderr
