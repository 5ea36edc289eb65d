"""The pruning path, saving and loading. Both libraries get the same trees."""

import functools
import itertools
import pickle

import pytest
from sklearn.tree._tree import ccp_pruning_path

import gputree as gt
from benchmarks.workloads import Job
from gputree.model.pruning import cost_complexity_path

pytestmark = pytest.mark.parametrize("library", ["gputree", "scikit-learn"])


@functools.lru_cache(maxsize=1)
def _models(job):
    data = job.data()
    if job.kind == "tree":
        model = gt.DecisionTreeRegressor(random_state=0)
    else:
        kind = gt.RandomForestClassifier if job.classes else gt.RandomForestRegressor
        model = kind(job.trees, random_state=0)
    model.set_params(backend="numpy").fit(data.X, data.y)
    return {"gputree": model, "scikit-learn": model.to_sklearn()}


def test_pruning_path(measure, scale, library):
    model = _models(Job("tree", 100_000, 10, None).scaled(scale))[library]
    if library == "gputree":
        work = functools.partial(cost_complexity_path, model._forest)
        work()
    else:
        work = functools.partial(ccp_pruning_path, model.tree_)
    measure(work, f"pruning path, {model.get_n_leaves():,} leaves", library)


def _pickle(model, path):
    with path.open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def _unpickle(path):
    with path.open("rb") as file:
        return pickle.load(file)


@pytest.mark.parametrize("step", ["save", "replace", "load"])
@pytest.mark.parametrize(
    "job",
    [Job("forest", 50_000, 20, trees=100), Job("forest", 20_000, 10, None, trees=100)],
    ids=str,
)
def test_model_file(measure, scale, tmp_path, job, step, library):
    job = job.scaled(scale)
    model, path = _models(job)[library], tmp_path / "model"
    save, load = (type(model).save, gt.load) if library == "gputree" else (_pickle, _unpickle)
    save(model, path)
    load(path)
    new_paths = (tmp_path / str(number) for number in itertools.count())
    work = {
        "save": lambda: save(model, next(new_paths)),
        "replace": lambda: save(model, path),
        "load": lambda: load(path),
    }[step]
    measure(work, f"{step}, {job}", library, repeat_seconds=0.4, file_bytes=path.stat().st_size)
    for file in tmp_path.iterdir():
        file.unlink()
