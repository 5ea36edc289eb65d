import numpy as np
import pytest

from gputree.kernels.columns.cuts import COMPLETE, WHOLE
from gputree.kernels.job import CELLS, MISSING
from gputree.kernels.table import Table


def cuts_of(device, sample, n_bins):
    cuts, traits = device.xp.empty((1, CELLS)), device.xp.empty(1, np.uint8)
    device.choose_cuts(device.xp.asarray(np.sort(sample)[None]), n_bins, cuts, traits)
    cuts = device.to_host(cuts)[0]
    return cuts[np.isfinite(cuts)], device.to_host(traits)[0]


def test_few_values_get_a_bin_each(device):
    sample = np.r_[np.random.default_rng(0).integers(50, size=400) / 4, [np.nan] * 9]
    cuts, traits = cuts_of(device, sample, 255)
    assert traits == COMPLETE
    assert cuts_of(device, 4 * sample, 255)[1] == COMPLETE + WHOLE
    np.testing.assert_array_equal(cuts, np.unique(sample[:400])[:-1])


@pytest.mark.parametrize("n_bins", [8, 100])
def test_many_values_are_cut_near_their_quantiles(device, n_bins):
    sample = np.random.default_rng(0).normal(size=2000)
    cuts, traits = cuts_of(device, sample, n_bins)
    assert not traits
    assert n_bins - 3 <= len(cuts) < n_bins
    assert np.bincount(np.searchsorted(cuts, sample)).max() <= 1.5 * len(sample) / n_bins


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_codes_and_bounds(device, dtype):
    rng, xp = np.random.default_rng(0), device.xp
    X = (100 * rng.normal(size=(300, 3))).astype(dtype)
    if dtype != np.int16:
        X[::7, 1], X[1, 2], X[2, 2] = np.nan, np.inf, -np.inf
    counts, cuts = rng.integers(2, size=300, dtype=np.int32), np.full((3, CELLS), np.inf)
    cuts[:, :200] = np.sort(rng.integers(-200, 200, (3, 200)))
    codes, raw = xp.empty((300, 3), np.uint8), device.load(Table((X,)))
    given = map(xp.asarray, (cuts, np.zeros(3, np.uint8), counts))
    bounds = device.to_host(device.quantize(raw, 0, *given, codes))
    for feature, values in enumerate(X.T.astype(float)):
        expected = np.where(np.isnan(values), MISSING, np.searchsorted(cuts[feature], values))
        np.testing.assert_array_equal(device.to_host(codes)[:, feature], expected)
        counted, extremes = counts > 0, np.full((CELLS, 2), -np.inf)
        values[np.isnan(values)] = 0
        np.maximum.at(extremes, expected[counted], np.c_[-values, values][counted])
        np.testing.assert_array_equal(bounds[feature], extremes)


@pytest.mark.parametrize("classes", [None, 2, 5])
def test_only_a_signal_finer_than_the_bins_is_rough(plant, classes):
    rng, n = np.random.default_rng(0), 3000
    X = np.c_[rng.permutation(n), rng.random((n, 3))]
    y = rng.normal(size=n // 10).repeat(10)[X[:, 0].astype(int)] + X[:, 1] + (X[:, 2] > 0.5)
    y = y.argsort().argsort() * classes // n if classes else y
    _, job, host = plant(X, y)
    assert host(job.bins.few).tolist() == [255, 16, 16, 16]
