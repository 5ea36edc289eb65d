"""A model remembers which columns had gaps in training, however it was fitted."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import gputree as gt
from gputree.model_file.gaps import with_gaps
from growth_cases import table, with_categories

pa = pytest.importorskip("pyarrow")
ds = pytest.importorskip("pyarrow.dataset")

X, Y = table("squared_error", 600, 5)
X[599, 0] = X[7, 2] = X[:, 3] = X[300, 4] = np.nan
W = 1.0 * (np.arange(600) != 300)


def forest(**parameters):
    return gt.RandomForestRegressor(2, max_depth=2, random_state=0, **parameters)


def test_one_gap_counts_unless_its_row_has_no_weight(backend):
    assert forest(backend=backend).fit(X, Y, W)._forest.with_gaps == {0, 2, 3}


def test_text_sparse_tables_shards_and_batches():
    frame = with_categories(X).assign(y=Y, w=W)
    dataset = ds.dataset(pa.Table.from_pandas(frame).to_batches(100))
    for model in (
        forest().fit(frame.iloc[:, :5], Y, W),
        forest().fit(sparse.csr_array(X), Y, W),
        forest(memory_budget=20_000).fit(X, Y, W),
        forest(memory_budget=20_000).fit(dataset, "y", "w"),
    ):
        assert model._forest.with_gaps == {0, 2, 3}


def test_they_outlast_later_fits_pruning_and_the_file(tmp_path):
    model = forest(warm_start=True).fit(X[:100], Y[:100])
    assert model._forest.with_gaps == {2, 3}
    model.set_params(n_estimators=3).fit(X[500:], Y[500:]).save(tmp_path / "m")
    assert gt.load(tmp_path / "m")[1].prune(ccp_alpha=0.1)._forest.with_gaps == {0, 2, 3}


@pytest.mark.parametrize("name", ["version1_classes", "version1_fractions"])
def test_the_trees_of_an_older_file_show_them(name):
    model = gt.load(Path(__file__).parents[1] / "model_file" / f"{name}.gputree")
    assert model.feature_names_in_[list(model._forest.with_gaps)].tolist() == ["size"]


def test_a_file_cannot_list_other_features():
    with pytest.raises(ValueError, match="features with gaps do not exist"):
        with_gaps(forest().fit(X, Y)._forest, [5])
