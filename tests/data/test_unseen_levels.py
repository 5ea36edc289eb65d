"""An unseen level is missing, with a warning only where training gave no reason to expect one."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree as gt

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.filterwarnings("error::gputree.UnseenLevelWarning")

ANSWERS = ["Yes", "No"] * 200


def fit(levels, weights=None, **parameters):
    y = np.arange(len(levels)) % 2
    return gt.DecisionTreeClassifier(**parameters).fit({"paid": levels}, y, weights)


@pytest.mark.parametrize("levels", [ANSWERS, ANSWERS[:4], [*ANSWERS, "Yse"], [*ANSWERS, None]])
def test_a_column_that_seemed_complete_warns(levels, tmp_path):
    fit(levels).save(tmp_path / "model")
    for model in (fit(levels), gt.load(tmp_path / "model")):
        with pytest.warns(gt.UnseenLevelWarning, match="'paid' of X has 'yes'.*'Yes'") as caught:
            predicted = model.predict({"paid": ["No", None, "yes", "no"]})
        assert [warning.filename for warning in caught] == [__file__]
        assert predicted[1] == predicted[2] == predicted[3]


@pytest.mark.parametrize(
    "levels",
    [
        [f"id{k}" for k in range(400)],
        [*ANSWERS * 50, *(f"rare{k}" for k in range(30))],
        ["ash", "oak", "ash"],
        [None] * 400,
    ],
)
def test_a_column_with_lone_levels_or_none_does_not(levels):
    model = fit(levels)
    assert_array_equal(model.apply({"paid": ["yew"]}), model.apply({"paid": [None]}))


def test_gaps_and_categories_that_no_row_has_are_not_unseen():
    listed = pd.Categorical(ANSWERS, ["Maybe", "Yes", "No"])
    assert_array_equal(fit(ANSWERS).predict(pd.DataFrame({"paid": listed})), [0, 1] * 200)
    assert len(set(fit(ANSWERS).predict({"paid": [None, np.nan, pd.NA]}))) == 1


def test_rows_of_weight_zero_are_no_evidence():
    model = fit([*ANSWERS, *(f"id{k}" for k in range(50))], [1] * 400 + [0] * 50)
    with pytest.warns(gt.UnseenLevelWarning, match="'id0'"):
        model.predict({"paid": ["id0"]})


def test_a_listed_column_of_an_array_is_named_by_its_place(backend):
    xp = pytest.importorskip("cupy") if backend == "cuda" else np
    X = xp.asarray([[0.0, 3], [0, 5], [0, np.nan]] * 2)
    model = gt.DecisionTreeRegressor(categorical_features=[1], backend="numpy").fit(X, range(6))
    with pytest.warns(gt.UnseenLevelWarning, match="Column 1 of X has 4,"):
        model.predict(np.array([[0, np.nan], [0, 4]]))


def test_a_version_1_file_does_not_say_and_so_never_warns():
    model = gt.load(Path(__file__).parents[1] / "model_file" / "version1.gputree")
    X = {"wood": ["yew", None], "height": [1, 1], "planted": [None, None]}
    assert len(set(model.apply(X)[:, 0])) == 1
