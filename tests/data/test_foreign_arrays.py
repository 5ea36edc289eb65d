"""GPU arrays of other libraries, which the emulator cannot stand in for."""

import numpy as np
import pytest

import gputree as gt
from devices import device

pytestmark = [pytest.mark.cuda, pytest.mark.slow]


class ByInterface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class ByDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("wrap", [ByInterface, ByDLPack])
def test_a_foreign_array_trains_and_predicts_on_the_device(wrap):
    if device().kind != "gpu":
        pytest.skip("needs a real GPU")
    import cupy

    X = np.random.default_rng(0).normal(size=(500, 6)).astype(np.float32)
    y, foreign = X[:, 0] + X[:, 2], wrap(cupy.asarray(X)[:, ::2])
    model = gt.RandomForestRegressor(3, random_state=0).fit(foreign, y)
    expected = gt.RandomForestRegressor(3, random_state=0, backend="numpy").fit(X[:, ::2], y)
    assert model.backend_ == "cuda"
    np.testing.assert_array_equal(model.predict(foreign).get(), expected.predict(X[:, ::2]))
