"""The model file: safetensors, with a JSON description and a checksum. See docs/model-file.md."""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash
from sklearn.base import is_classifier

import gputree
from gputree.data.literals import from_bytes, to_bytes
from gputree.estimators import forests, trees
from gputree.estimators.ensemble import Ensemble
from gputree.estimators.state import Fitted
from gputree.kernels.criteria import CRITERIA
from gputree.model_file.nodes import pack, require, unpack

VERSION = 1
_ESTIMATORS = {
    kind.__name__: kind
    for kind in (
        trees.DecisionTreeClassifier,
        trees.DecisionTreeRegressor,
        trees.ExtraTreeClassifier,
        trees.ExtraTreeRegressor,
        forests.RandomForestClassifier,
        forests.RandomForestRegressor,
        forests.ExtraTreesClassifier,
        forests.ExtraTreesRegressor,
    )
}
# What a description that is wrong, under a checksum that is right, can raise.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)


def _checksum(metadata: Mapping[str, str], arrays: Mapping[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_128()
    for key in sorted(metadata.keys() - {"checksum"}):
        digest.update(f"{key} {metadata[key]}\n".encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def _storable_parameters(estimator: Any, kind: Any) -> dict[str, Any]:
    parameters = {name: getattr(estimator, name) for name in kind._get_param_names()}
    if isinstance(parameters["random_state"], np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None  # the seeds that it gave are stored
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True  # as is the score that it gave
    return parameters


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to `path`, which holds its old content until the new is complete."""
    fitted = estimator._fitted
    forest = fitted.forest
    kind = next(base for base in type(estimator).__mro__ if base in _ESTIMATORS.values())
    state, arrays = fitted.pack()
    arrays["parameters"] = to_bytes(_storable_parameters(estimator, kind))
    description = {
        "estimator": kind.__name__,
        "forest": {
            "criterion": forest.criterion,
            "n_features": int(forest.n_features),
            "n_classes": list(map(int, forest.n_classes)),
            "n_outputs": forest.n_outputs,
            "integer_stats": forest.stats.dtype.kind == "i",
        },
        "fit": state,
    }
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    arrays = {name: np.ascontiguousarray(array) for name, array in (arrays | pack(forest)).items()}
    metadata = {"format": "gputree", "version": str(VERSION), "writer": gputree.__version__}
    metadata["checksum"] = _checksum(metadata, arrays)
    try:
        _write(Path(path).resolve(), arrays, metadata)
    except OSError as error:  # it would name the temporary file
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {os.fspath(path)}: {error}") from error


def _write(target: Path, arrays: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise ValueError(f"Cannot save to {target}: it is not a regular file.")
    draft = target.parent / f".gputree-{uuid.uuid4().hex}"
    try:
        # safetensors makes private files, whatever the umask, so learn the usual mode first.
        draft.touch(exist_ok=False)
        mode = (target if target.exists() else draft).stat().st_mode
        draft.unlink()
        safetensors.numpy.save_file(arrays, draft, metadata)
        if target.exists():  # a power cut must not cost the old model as well as the new
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        draft.chmod(mode & 0o777)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run.

    Raises ValueError if the file is truncated, altered, too new or not a model.
    """
    name = os.fspath(path)
    with open(name, "rb"):  # for the usual OSError where it is absent or unreadable
        pass
    try:
        with safetensors.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            require(metadata.get("format") == "gputree", "it is not a gputree model file")
            require(
                metadata["version"] == str(VERSION),
                f"it has format version {metadata['version']}, and gputree {gputree.__version__} "
                f"reads version {VERSION}. A newer file needs a newer gputree",
            )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        require(metadata["checksum"] == _checksum(metadata, arrays), "its checksum does not match")
        return _rebuild(arrays)
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"Cannot load {name}: it is truncated or not a model ({error})."
        ) from error
    except _MALFORMED as error:
        reason = error if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        raise ValueError(f"Cannot load {name}: {reason}.") from error


def _rebuild(arrays: dict[str, np.ndarray]) -> Any:
    description = json.loads(arrays["description"].tobytes())
    estimator = _ESTIMATORS[description["estimator"]](**from_bytes(arrays["parameters"]))
    shape = description["forest"]
    forest = unpack(arrays, **shape | {"n_classes": tuple(shape["n_classes"])})
    fitted = Fitted.unpack(forest, description["fit"], arrays)
    is_forest = isinstance(estimator, Ensemble)
    require(
        forest.criterion in CRITERIA.keys() & estimator._criteria
        and is_classifier(estimator) == bool(forest.n_classes)
        and forest.n_trees == (sum(run.n_trees for run in fitted.samplings) if is_forest else 1),
        f"its trees are not those of a {description['estimator']}",
    )
    return estimator._restore(fitted)
