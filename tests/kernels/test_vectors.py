import numpy as np
import pytest
from numba import types

from gputree.kernels.jit import vectors
from gputree.kernels.jit.cpu import kernel
from gputree.kernels.jit.pointers import at, pointers
from gputree.kernels.jit.portable import compiles_to


def _by_halves(_, whole):
    def build(_, builder, __, args):
        return vectors._real_by_halves(builder, args[0])

    return vectors._Vector(types.float64)(whole), build


by_halves = compiles_to(_by_halves)(None)


@pytest.mark.compiled
def test_both_casts_round_as_numpy_does():
    """A processor uses only one of them, and trees must not depend on which."""

    @kernel
    def cast(whole, out):
        for first in range(0, len(whole), vectors.SIZE):
            some = vectors.load(at(pointers(whole), first))
            vectors.store(at(pointers(out), first), vectors.real(some))
            vectors.store(at(pointers(out), len(whole) + first), by_halves(some))

    rng = np.random.default_rng(0)
    whole = rng.integers(-(2**63), 2**63, 4000) >> rng.integers(0, 64, 4000)
    whole[:8] = 0, -1, -(2**63), 2**63 - 1, 2**53 + 1, 2**53 + 3, -(2**53) - 1, 2**32
    out = np.empty((2, len(whole)))
    cast(whole, out)
    assert out[0].tobytes() == out[1].tobytes() == whole.astype(float).tobytes()
