import numpy as np
import pytest

pytestmark = pytest.mark.cuda


def test_another_dtype_compiles_anew():
    import cupy

    from gputree.kernels.cuda.launch import Kernel
    from gputree.kernels.cuda.warp import thread_number

    @Kernel
    def double(values, n):
        if thread_number() < n:
            values[thread_number()] += values[thread_number()]

    for dtype in (np.float64, np.int32, np.float32):
        values = cupy.arange(5, dtype=dtype)
        double.each(5, values, 5)
        assert values.get().tolist() == [0, 2, 4, 6, 8]
