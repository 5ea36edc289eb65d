"""`gputree train`."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import gputree as gt
from gputree.cli import models, options
from gputree.cli.kept_rows import Room, picked_rows
from gputree.cli.output import check_output
from gputree.cli.source import COMPRESSIONS, Source, Spelling
from gputree.cli.terminal import progress, say, say_table
from gputree.cli.training_table import Choices, TrainingTable, read_training_table

_FEWEST_OUT_OF_BAG_TREES = 30  # with fewer, a large table has rows that every tree drew
_FEWEST_SCORED_ROWS = 10
_CONNECT_SECONDS = 10


@options.grouped(choices=options.choices, spelling=options.spelling)
def train(
    file: options.DataFile,
    choices: Choices,
    spelling: Spelling,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Where to save the model.", show_default="NAME.gputree"),
    ] = None,
    model: models.TrainedKind = "forest",
    trees: Annotated[int | None, Option(min=1, help="In a forest.", show_default="100")] = None,
    max_depth: options.MaxDepth = None,
    min_samples_leaf: Annotated[int, Option(min=1, help="The fewest rows in a leaf.")] = 1,
    max_leaf_nodes: Annotated[int | None, Option(min=2, help="The most leaves in a tree.")] = None,
    max_features: Annotated[
        str | None, Option(help="Columns tried at a split: a count, a fraction, sqrt or log2.")
    ] = None,
    max_bins: Annotated[int, Option(min=0, max=256, help="0 tries every threshold.")] = 256,
    criterion: Annotated[
        str | None,
        Option(
            help="gini, entropy, misclassification or chi_square; squared_error, absolute_error "
            "or poisson."
        ),
    ] = None,
    class_weight: Annotated[
        Literal["balanced"] | None, Option(help="Give each class the same total weight.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="For the random draws.")] = 0,
    score: Annotated[bool, Option(help="Score the model on rows that it did not see.")] = True,
    backend: options.BackendName = "auto",
    jobs: options.Jobs = None,
    memory_budget: Annotated[
        int | None,
        Option(
            parser=options.size,
            metavar="SIZE",
            help="The working memory, such as 2GB. A larger table trains a part at a time.",
            show_default="what is free",
        ),
    ] = None,
    temp_folder: Annotated[
        Path | None,
        Option(
            exists=True,
            file_okay=False,
            help="For what does not fit in memory.",
            show_default="the system's",
        ),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train a forest on this Dask cluster.")
    ] = None,
) -> None:
    """Train a model on a file, score it and save it."""
    if not models.is_forest(model) and (trees or scheduler):
        raise ValueError(f"--trees and --scheduler are for forests, not for --model {model}.")
    given, choices = choices, models.choices_for(model, choices)
    source = Source(file, spelling)
    unpacked = file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file
    output = output or Path(f"{unpacked.stem}.gputree")
    check_output(output, file)
    if backend == "cuda" and not scheduler:
        from gputree.backends import choose_backend

        choose_backend(backend, work=0)  # fail before a long read

    with _cluster(scheduler) as client, Room(memory_budget, temp_folder) as room:
        why = None if choices == given else f"--model {model}"
        # Workers on other machines could not read this one's temporary files.
        table = read_and_describe(source, choices, why, None if client else room)
        source.connection.close()
        if class_weight and table.task == "regression":
            raise ValueError("--class-weight is for classification.")
        estimator = models.new_estimator(
            gt,
            model,
            table.task,
            n_estimators=trees,
            max_depth=max_depth,
            min_samples_leaf=min_samples_leaf,
            max_leaf_nodes=max_leaf_nodes,
            max_features=_count_or_rule(max_features),
            criterion=criterion,
            class_weight=class_weight,
            random_state=seed,
            backend=backend,
            n_jobs=jobs,
            memory_budget=memory_budget,
            temp_folder=temp_folder,
        ).set_params(max_bins=max_bins or None)
        verdict = _fit_and_score(estimator, table, client, score, room)

    with progress("Saving"):
        estimator.save(output)
    if verdict:
        say(verdict)
    models.say_importances(estimator)
    say(f"\nSaved {output} ({output.stat().st_size / 1e6:,.2f} MB).")


def read_and_describe(
    source: Source, choices: Choices, why: str | None = None, room: Room | None = None
) -> TrainingTable:
    with progress(f"Reading {source.path.name}"):
        table = read_training_table(source, choices, room)
    say(f"Read {table.n_rows:,} rows of {source.path}.\n")
    say_table(("column", "read as"), table.readings)
    say()
    for note in table.notes:
        say(note)
    override = "" if choices.task else "; --task overrides this"
    say(f"Task: {table.task} ({why or table.task_reason}{override}).")
    return table


@models.expecting_unseen_levels()
def _fit_and_score(
    estimator: Any, table: TrainingTable, client: Any, score: bool, room: Room
) -> str | None:
    """Fit on every row. Returns a sentence with the score."""
    X, y, metric = table.features, table.target, models.score_name(estimator)
    verdict = None
    if score and table.n_rows < _FEWEST_SCORED_ROWS:
        verdict = "Too few rows for a score."
    elif score and getattr(estimator, "bootstrap", False):
        estimator.set_params(oob_score=estimator.n_estimators >= _FEWEST_OUT_OF_BAG_TREES)
    out_of_bag = getattr(estimator, "oob_score", False)
    if score and not (verdict or out_of_bag):
        held, trial = models.held_rows(table.n_rows, estimator.random_state), copy.copy(estimator)
        with _some_rows(X, y, ~held, room) as (some, labels):
            _fit(trial, some, labels, client, "Training on four fifths, for the score")
        with _some_rows(X, y, held, room) as (some, labels):
            verdict = (
                f"Held-out {metric}: {trial.score(some, labels):.4f} (a trial model on "
                f"{held.sum():,} other rows; the saved model learned from all rows)."
            )
        del trial, some, labels

    start = time.perf_counter()
    _fit(estimator, X, y, client, "Training")
    seconds = time.perf_counter() - start
    say(f"Trained a {type(estimator).__name__} on {estimator.backend_} in {seconds:.1f} s.")
    if out_of_bag:
        verdict = f"Out-of-bag {metric}: {estimator.oob_score_:.4f}."
    return verdict


@contextmanager
def _some_rows(X: Any, y: Any, picked: Any, room: Room) -> Iterator[tuple[Any, Any]]:
    if not isinstance(y, str):
        yield X.filter(picked), y[picked]
        return
    dataset = picked_rows(X, picked, room)
    yield dataset, y
    for path in dataset.files:
        Path(path).unlink()


def _fit(estimator: Any, X: Any, y: Any, client: Any, description: str) -> None:
    with progress(description, getattr(estimator, "n_estimators", None)) as advance:
        if client is not None:
            from gputree.dask import fit

            fit(estimator, X, y, client=client, progress=advance)
        elif isinstance(y, str):  # these two are `fit`, which takes no callback
            from gputree.estimators.batch_fit import fit_batches

            fit_batches(estimator, X, y, None, advance)
        else:
            estimator._fit_whole(X, y, None, advance)


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    from gputree.dask import distributed

    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise ConnectionError(f"No Dask scheduler answers at {address}.") from error
    with client:
        yield client


def _count_or_rule(text: str | None) -> int | float | str | None:
    if text is None or text in ("sqrt", "log2"):
        return text
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        raise ValueError(
            f"--max-features is a count, a fraction, sqrt or log2; got {text!r}."
        ) from None
