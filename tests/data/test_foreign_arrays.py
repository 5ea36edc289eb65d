"""GPU arrays of any library are read on their own device, after whatever writes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import gputree as gt

pytestmark = pytest.mark.cuda
X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32)
X[:, 1] = np.arange(200) % 4
y = np.where(X[:, 0] + X[:, 2] > 0, 7, 3)


class ByInterface:
    """It names no stream."""

    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = {**array.__cuda_array_interface__, "stream": None}


class ByDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class LikePyTorch(ByInterface, ByDLPack):
    def __init__(self, array):
        ByInterface.__init__(self, array)
        ByDLPack.__init__(self, array)


def by_cupy(array):
    return array


def by_columns(array):
    return dict(enumerate(array.T))


def fitted(table, labels, backend="cuda"):
    return gt.DecisionTreeClassifier(max_depth=3, random_state=0, backend=backend).fit(
        table, labels
    )


@pytest.mark.parametrize("wrap", [by_cupy, ByInterface, ByDLPack, LikePyTorch])
def test_an_array_is_read_after_the_stream_that_writes_it(wrap):
    import cupy

    def pending(host):
        with cupy.cuda.Stream(non_blocking=True):
            return wrap(cupy.asarray(host.repeat(2, 0))[::2])

    model, expected = fitted(pending(X), pending(y)), fitted(X, y, "numpy")
    assert model.backend_ == "cuda"
    assert_array_equal(model.predict_proba(pending(X)).get(), expected.predict_proba(X))


@pytest.mark.parametrize("wrap", [by_cupy, ByInterface, ByDLPack, by_columns])
def test_all_work_is_on_the_device_of_the_table(wrap, emulator, monkeypatch):
    import cupy

    expected = fitted(X, y, "numpy")
    with cupy.cuda.Device(1):
        table = wrap(cupy.asarray(X))
    monkeypatch.setattr(emulator.cards[0].memory, "total", 0)
    model = fitted(table, y)
    for method in ("predict", "predict_proba", "predict_log_proba", "apply"):
        found = getattr(model, method)(table)
        assert (found.device.id, cupy.cuda.runtime.getDevice()) == (1, 0)
        with found.device:
            assert_allclose(found.get(), getattr(expected, method)(X), 1e-15)
    assert model.score(table, y) == expected.score(X, y)
    assert (model.decision_path(table) != expected.decision_path(X)).nnz == 0


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("backend", ["cuda", "numpy"])
def test_encoding_and_out_of_bag_on_a_second_device_with_labels_on_the_first(backend, emulator):
    import cupy

    half = X.astype(np.float16)
    expected = gt.RandomForestClassifier(
        2, max_depth=2, oob_score=True, categorical_features=[1], random_state=0, backend="numpy"
    ).fit(half, y)
    labels = cupy.asarray(y)
    with cupy.cuda.Device(1):
        table = cupy.asarray(half)
    model = clone(expected).set_params(backend=backend).fit(table, labels)
    assert_array_equal(model.oob_decision_function_, expected.oob_decision_function_)
    assert model.score(table, labels) == expected.score(half, y)


def test_one_model_predicts_on_both_devices(emulator):
    import cupy

    model = fitted(X, y)
    for device in map(cupy.cuda.Device, (0, 1)):
        with device:
            assert_array_equal(model.predict(cupy.asarray(X)).get(), model.predict(X))
