import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from gputree import synthetic
from gputree.synthetic import make_table


@pytest.mark.parametrize(("n_features", "n_classes"), [(1, 2), (28, 7), (200, 100)])
def test_classes_are_about_equally_common(n_features, n_classes):
    X, y = make_table(30_000, n_features, n_classes)
    assert (X.shape, X.dtype, X.flags.c_contiguous) == ((30_000, n_features), np.float32, True)
    np.testing.assert_allclose(np.bincount(y), np.full(n_classes, 30_000 / n_classes), rtol=0.3)


def test_only_the_seed_changes_the_rows(monkeypatch):
    X, y = make_table(90_000, 28, None)
    monkeypatch.setattr(synthetic, "cpu_count", lambda: 1)
    shorter_X, shorter_y = make_table(50_000, 28, None)
    np.testing.assert_array_equal(X[:50_000], shorter_X)
    np.testing.assert_array_equal(y[:50_000], shorter_y)
    assert not np.array_equal(make_table(10, 28, None, seed=1)[0], X[:10])


def test_two_classes_are_learnable_but_noisy():
    X, y = make_table(8000, 28)
    forest = RandomForestClassifier(30, random_state=0).fit(X[:5000], y[:5000])
    assert 0.65 < forest.score(X[5000:], y[5000:]) < 0.82


@pytest.mark.parametrize("arguments", [(0, 3), (3, 0), (3, 3, 1)])
def test_impossible_tables_are_refused(arguments):
    with pytest.raises(ValueError, match="got"):
        make_table(*arguments)
