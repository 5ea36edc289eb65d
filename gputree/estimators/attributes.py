"""The attributes that a fit sets: each one's type for editors, and its meaning for docstrings.

They are declared apart because an annotation in an estimator's own class would be a parameter.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray


class ModelAttributes:
    backend_: Annotated[str, '"cuda" or "numpy": what trained the model.']
    n_features_in_: Annotated[int, "The number of columns."]
    feature_names_in_: Annotated[NDArray[np.object_], "The columns' names, if they had any."]
    is_categorical_: Annotated[
        NDArray[np.bool_] | None, "A mask of the categorical columns, or None if there are none."
    ]
    n_outputs_: Annotated[int, "The number of columns in y."]
    max_features_: Annotated[int, "How many features each node draws."]


class ClassifierAttributes:
    # A union would make each use of the usual case an error; `| Any` allows the other.
    classes_: Annotated[
        NDArray[Any] | Any, "The sorted labels; a list of them for several outputs."
    ]
    n_classes_: Annotated[int | Any, "The number of labels; an array of those for several outputs."]


class ForestAttributes:
    oob_score_: Annotated[float, "With `oob_score`, the score over the rows that a tree left out."]


class ForestClassifierAttributes:
    oob_decision_function_: Annotated[
        NDArray[np.float64], "With `oob_score`, each row's out-of-bag class shares."
    ]


class ForestRegressorAttributes:
    oob_prediction_: Annotated[
        NDArray[np.float64], "With `oob_score`, each row's out-of-bag prediction."
    ]
