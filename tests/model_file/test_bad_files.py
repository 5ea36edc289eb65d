"""A damaged file, or one made up under a sound checksum, is refused at once and by name."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import gputree as gt
from gputree import model_file
from growth_cases import assert_same_arrays

VERSION_1 = Path(__file__).with_name("version1.gputree")
VERSION_2 = Path(__file__).with_name("version2.gputree")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gputree"


def test_any_cut_or_changed_byte_is_refused(path):
    whole = VERSION_1.read_bytes()
    damaged = [whole[:end] for end in range(0, len(whole), 13)] + [whole + b"\0", pickle.dumps(1)]
    damaged += [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    for content in damaged:
        path.unlink(missing_ok=True)
        path.write_bytes(content)
        with pytest.raises(ValueError, match=path.name):
            gt.load(path)


def rewrite(path, change, source=VERSION_1):
    """Write a file, changed, under a correct checksum."""
    with safetensors.safe_open(source, "numpy") as file:
        metadata = file.metadata()
    arrays = safetensors.numpy.load_file(source)
    change(metadata, arrays)
    metadata["checksum"] = model_file._checksum(metadata, arrays)
    safetensors.numpy.save_file(arrays, path, metadata)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m, a: m.update(version="3"), "version 3"),
        (lambda m, a: m.pop("format"), "not a gputree model"),
        (lambda m, a: a.pop("kinds"), "kinds"),
        (lambda m, a: a["features"].fill(3), "feature that does not exist"),
        (lambda m, a: a["kinds"].sort(), "whole trees"),
        (lambda m, a: a.update(features=a["features"].astype("i1")), "wrong type"),
        (lambda m, a: a.update(sets=a["sets"][1:]), "sizes"),
        (lambda m, a: a.update(counts=a["counts"][:, 1:].copy()), "sizes"),
        (lambda m, a: a.update(seeds=a["seeds"][1:]), "seeds"),
    ],
)
def test_a_sound_checksum_is_not_trusted(change, reason, path):
    rewrite(path, change)
    with pytest.raises(ValueError, match=f"{path.name}.*{reason}"):
        gt.load(path)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m, a: a["list_classes"].fill(0), "out of order"),
        (lambda m, a: a["list_classes"].put(-1, 200), "do not exist"),
        (lambda m, a: a["list_sizes"].put(0, 0), "sizes"),
        (lambda m, a: a.update(list_sizes=a["list_sizes"][1:]), "sizes"),
        (lambda m, a: a.update(list_weights=a["list_weights"][1:]), "sizes"),
        (lambda m, a: a.update(list_classes=a["list_classes"].astype("i2")), "wrong type"),
        (lambda m, a: a.pop("list_sizes"), "sizes"),
        (lambda m, a: a.update(values=np.ones((3, 2))), "wrong type"),
        (lambda m, a: describe(a, lambda d: d["requires"].append("rings")), "'rings'.*newer"),
    ],
)
def test_nor_in_version_2(change, reason, path):
    rewrite(path, change, VERSION_2)
    with pytest.raises(ValueError, match=f"{path.name}.*{reason}"):
        gt.load(path)


def test_parts_that_are_not_required_are_ignored(path):
    def add_keys(description):
        state = description["fit"]
        for holder in (description, description["forest"], state, state["schema"]):
            holder["rings"] = {"0": 3}

    rewrite(path, lambda _, a: (describe(a, add_keys), a.update(rings=np.ones(3))), VERSION_2)
    assert_same_arrays(gt.load(path), gt.load(VERSION_2))


@pytest.mark.parametrize("directions", [[1], [2, 0], [0.5, 0], "up"], ids=str)
def test_made_up_constraints_are_refused(directions):
    forest = gt.DecisionTreeRegressor().fit([[0, 0], [1, 1]], [0.0, 1.0])._forest
    with pytest.raises(ValueError, match="monotonic constraints"):
        model_file.state.with_directions(forest, directions)


def test_whatever_loads_is_whole_trees(path):
    rng, outcomes = np.random.default_rng(0), set()

    def scramble(_, arrays):
        array = arrays[rng.choice(["kinds", "features", "counts", "description"])].ravel()
        places = rng.integers(len(array), size=2)
        array[places] = array[places[::-1]] if rng.random() < 0.7 else rng.integers(256, size=2)

    for _ in range(300):
        rewrite(path, scramble)
        try:
            forest = gt.load(path)._forest
        except ValueError:
            outcomes.add("refused")
            continue
        outcomes.add("loaded")
        ends = forest.offsets[1:].repeat(np.diff(forest.offsets))
        assert (np.arange(len(ends)) + forest.right < ends).all()
        assert forest.feature.max() < forest.n_features
    assert outcomes == {"refused", "loaded"}


def as_text(value):
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def describe(arrays, edit):
    description = json.loads(arrays["description"].tobytes())
    edit(description)
    arrays["description"] = as_text(description)


def fit(**changes):
    """Change keys of the description's `fit`, or of its `schema`."""

    def edit(description):
        state = description["fit"]
        for key, value in changes.items():
            holder = state if key in state else state["schema"]
            holder[key] = value(holder[key]) if callable(value) else value

    return lambda _, arrays: describe(arrays, edit)


def labels(*values, dtype="|O"):
    def change(metadata, arrays):
        arrays["classes.0"] = as_text(["list", *values])
        fit(label_dtypes=[dtype])(metadata, arrays)

    return change


def label(value):
    return labels("a", "b", value)


def parameters(*pairs):
    stored = ["dict", *(["tuple", *pair] for pair in pairs)]
    return lambda _, arrays: arrays.update(parameters=as_text(stored))


def weights(*values):
    def change(metadata, arrays):
        arrays["weights.0"] = np.array(values)
        fit(samplings=lambda runs: [[runs[0][0], 2, 2]])(metadata, arrays)

    return change


ONE_HASH = [k * (2**61 - 1) for k in range(5000)]
MADE_UP = {
    "fraction": (label(["Fraction", "1e999999999"]), "Fraction"),
    "decimal": (label(["Decimal", "1e999999999"]), "too many digits"),
    "decimal budget": (parameters(("memory_budget", ["Decimal", "1e999999999"])), "digits"),
    "further parts": (label(["Fraction", 1, 2]), "not a stored value"),
    "unknown tag": (label(["eval", "1"]), "not a stored value"),
    "bare object": (label({"a": 1}), "not a stored value"),
    "unit of no length": (label(["scalar", "<M8[0s]", 1]), "dtype"),
    "long period": (label(["Period", "1 " * 100_000, "D"]), "not a stored value"),
    "long timestamp": (label(["Timestamp", "1 " * 100_000, None]), "not a stored value"),
    "long integer": (label(["Fraction", "9" * 100_000]), "digits"),
    "keys of one hash": (parameters(*((key, 1) for key in ONE_HASH)), "share a hash"),
    "labels of one hash": (labels(*ONE_HASH), "share a hash"),
    "unknown parameter": (parameters(("colour", 1)), "colour"),
    "padded labels": (labels("x" * 20_000, *[""] * 30_000, dtype="<U1"), "distinct"),
    "padded bytes": (
        labels(["bytes", "78" * 20_000], *[["bytes", ""]] * 30_000, dtype="|S1"),
        "dis",
    ),
    "unequal labels": (labels("x" * 20_000, *map(str, range(30_000)), dtype="<U1"), "match"),
    "nested dtype": (labels(1, 2, 3, dtype="(99999,9999)i8"), "dtype"),
    "labels of another dtype": (labels("a", "b", ["list", 1], dtype="<U1"), "dtype"),
    "levels": (lambda _, a: a.update({"levels.0": as_text(["tuple", ["list"], 1])}), "plain"),
    "draws": (fit(samplings=lambda runs: [[*runs[0][:2], 2**62]]), "draws"),
    "rows": (fit(samplings=lambda runs: [[runs[0][0], 2**62, None]]), "rows"),
    "no rows": (fit(samplings=lambda runs: [[runs[0][0], 0, 5]]), "rows"),
    "trees": (fit(samplings=lambda runs: [*runs, [2**62, 1, 1], [-(2**62), 1, 1]]), "trees"),
    "no samplings": (fit(samplings=[]), "trees|out-of-bag"),
    "NaN weight": (weights(1, np.nan), "weights"),
    "negative weight": (weights(1.0, -1), "weights"),
    "no weight": (weights(0.0, 0), "weights"),
    "out of bag": (
        lambda _, a: a.update(oob_score=np.ones(1), oob_values=np.ones((0, 2**40))),
        "out-of-bag",
    ),
    "seeds": (lambda _, a: a.update(seeds=a["seeds"] / 2), "seeds"),
    "max_features": (fit(max_features=2**62), "max_features"),
    "backend": (fit(backend=[1]), "backend"),
    "names": (fit(names=[1, 2, 3]), "names"),
    "feature dtype": (fit(dtype_runs=[[3, "(99999,9999)f8"]]), "dtypes"),
    "blurred": (fit(blurred=[7]), "blurred"),
    "closed": (fit(closed=[-1]), "closed"),
    "a column twice": (fit(typed=lambda typed: typed * 2), "out of place"),
    "discount": (fit(typed=[[0, "category", float("nan"), None]]), "discount"),
    "zone": (fit(typed=[[2, "date", 0, 5]]), "time zone"),
}


@pytest.mark.parametrize("case", MADE_UP)
def test_a_made_up_file_is_refused_in_little_memory(case, path):
    pytest.importorskip("pandas")
    change, reason = MADE_UP[case]
    gt.load(VERSION_1)  # compiles
    rewrite(path, change)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"{path.name}: .*({reason})"):
            gt.load(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("zone", ["Mars/Olympus", "America", "../x"])
def test_a_label_in_an_unknown_zone_keeps_its_instant(zone, path):
    rewrite(path, label(["datetime", "2024-01-01T00:00:00+02:00", zone]))
    assert gt.load(path).classes_[2].isoformat() == "2024-01-01T00:00:00+02:00"
