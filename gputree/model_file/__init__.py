"""The model file: safetensors, with a JSON description and a checksum. See docs/model-file.md."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from gputree.atomic import replacing
from gputree.fitted import Fitted
from gputree.model_file.checks import require
from gputree.model_file.gaps import with_gaps
from gputree.model_file.leaf_targets import pack_leaf_targets, unpack_leaf_targets
from gputree.model_file.literals import from_bytes, to_bytes
from gputree.model_file.nodes import pack_nodes, unpack_nodes
from gputree.model_file.state import pack_state, unpack_state, with_directions
from gputree.version import __version__

VERSION = 2
# The names in a file's `requires` that this reader understands.
UNDERSTOOD: frozenset[str] = frozenset({"directions", "leaf_targets", "medians"})
# What a description that is wrong, under a checksum that is right, can raise.
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError)

Model = TypeVar("Model")


class Contents(NamedTuple):
    estimator: str  # the name of its class
    parameters: dict[str, Any]
    fitted: Fitted


def write(contents: Contents, path: str | os.PathLike[str]) -> None:
    """`path` holds its old content until the new is complete."""
    arrays = {name: np.ascontiguousarray(array) for name, array in _pack(contents).items()}
    metadata = {"format": "gputree", "version": str(VERSION), "writer": __version__}
    metadata["checksum"] = _checksum(metadata, arrays)
    try:
        with replacing(Path(path)) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata)
    except OSError as error:  # it would name the draft
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {os.fspath(path)}: {error}") from error


def read(path: str | os.PathLike[str], build: Callable[[Contents], Model]) -> Model:
    """What `build` makes of the file. Whatever is refused, by it too, is one ValueError."""
    name = os.fspath(path)
    with open(name, "rb"):  # for the usual OSError where it is absent or unreadable
        pass
    try:
        with safetensors.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            require(metadata.get("format") == "gputree", "it is not a gputree model file")
            require(
                metadata["version"] in map(str, range(1, VERSION + 1)),
                f"it has format version {metadata['version']}, and gputree {__version__} "
                f"reads versions up to {VERSION}. A newer file needs a newer gputree",
            )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        require(metadata["checksum"] == _checksum(metadata, arrays), "its checksum does not match")
        return build(_unpack(arrays))
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"Cannot load {name}: it is truncated or not a model ({error})."
        ) from error
    except _MALFORMED as error:
        reason = error if isinstance(error, ValueError) else f"it is malformed ({error!r})"
        raise ValueError(f"Cannot load {name}: {reason}.") from error


def _checksum(metadata: Mapping[str, str], arrays: Mapping[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_128()
    for key in sorted(metadata.keys() - {"checksum"}):
        digest.update(f"{key} {metadata[key]}\n".encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def _pack(contents: Contents) -> dict[str, np.ndarray]:
    shape, nodes = pack_nodes(contents.fitted.forest)
    state, arrays = pack_state(contents.fitted)
    shape["with_gaps"] = sorted(contents.fitted.forest.with_gaps)
    if (directions := contents.fitted.forest.directions) is not None:
        shape["directions"] = directions.tolist()
    if listed := contents.fitted.leaf_targets:
        shape["leaf_targets"] = True
        arrays |= pack_leaf_targets(contents.fitted.forest, listed)
    required = sorted(UNDERSTOOD & shape.keys())
    description = {
        "estimator": contents.estimator,
        "requires": required,
        "forest": shape,
        "fit": state,
    }
    arrays["parameters"] = to_bytes(contents.parameters)
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    return arrays | nodes


def _unpack(arrays: Mapping[str, np.ndarray]) -> Contents:
    description = json.loads(arrays["description"].tobytes())
    unknown = [str(name)[:40] for name in description.get("requires", ()) if name not in UNDERSTOOD]
    require(
        not unknown,
        f"it requires {', '.join(map(repr, unknown[:5]))}, which gputree {__version__} does not "
        "have. A newer file needs a newer gputree",
    )
    forest = unpack_nodes(description["forest"], arrays)
    forest = with_gaps(forest, description["forest"].get("with_gaps"))
    if (directions := description["forest"].get("directions")) is not None:
        forest = with_directions(forest, directions)
    fitted = unpack_state(forest, description["fit"], arrays)
    if description["forest"].get("leaf_targets"):
        fitted = fitted._replace(leaf_targets=unpack_leaf_targets(forest, arrays))
    return Contents(description["estimator"], from_bytes(arrays["parameters"]), fitted)
