"""`gputree train`."""

import copy
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import gputree as gt
from gputree.cli import models, options, report, scores
from gputree.cli.files import unpacked
from gputree.cli.held_out import labelled_parts, some_rows
from gputree.cli.kept_rows import Room
from gputree.cli.notation import Notation
from gputree.cli.output import check_output
from gputree.cli.source import Source
from gputree.cli.terminal import progress, say, say_table
from gputree.cli.training_table import Choices, TrainingTable, read_training_table

_FEWEST_OUT_OF_BAG_TREES = 30  # with fewer, a large table has rows that every tree drew
_FEWEST_SCORED_ROWS = 10
_CONNECT_SECONDS = 10


@options.grouped(choices=options.choices, notation=options.notation)
def train(
    files: options.DataFiles,
    choices: Choices,
    notation: dict[str, Any],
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
    temp_folder: options.TempFolder = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Train a forest on this Dask cluster.")
    ] = None,
) -> None:
    """Train a model on a file, score it and save it."""
    if not models.is_forest(model) and (trees or scheduler):
        raise ValueError(f"--trees and --scheduler are for forests, not for --model {model}.")
    given, choices = choices, models.choices_for(model, choices)
    if backend == "cuda" and not scheduler:
        from gputree.backends import choose_backend

        choose_backend(backend, work=0)  # fail before a long read

    with _cluster(scheduler) as client, Room(memory_budget, temp_folder) as room:
        if client:  # workers on other machines could not read this one's temporary files
            room.size = sys.maxsize
        source = open_source(files, notation, choices, room)
        output = output or _default_output(files[0], source.files[0])
        check_output(output, *source.files)
        why = None if choices == given else f"--model {model}"
        table = read_and_describe(source, choices, why)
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

    # The header is found anew in each file, so the lines above it are not remembered.
    remembered = source.notation._replace(skip_rows=0).unlike(Notation())
    estimator._restore(estimator._fitted._replace(target=table.target_name, notation=remembered))
    with progress("Saving"):
        estimator.save(output)
    if verdict:
        report.say_scores(*verdict)
    elif score:
        say("Too few rows for a score.")
    models.say_importances(estimator)
    say(f"\nSaved {output} ({output.stat().st_size / 1e6:,.2f} MB).")


def open_source(
    files: list[Path], notation: dict[str, Any], choices: Choices, room: Room
) -> Source:
    if not choices.target:
        raise ValueError("Name the column to predict with --target.")
    return Source(files, Notation.of(notation), [choices.target], room)


def _default_output(argument: Path, first: Path) -> Path:
    name = argument.resolve().name if argument.is_dir() else unpacked(first).stem
    return Path(f"{name}.gputree")


def read_and_describe(source: Source, choices: Choices, why: str | None = None) -> TrainingTable:
    with progress(f"Reading {source.name}"):
        table = read_training_table(source, choices)
    several = f" ({len(source.files):,} files)" * (len(source.files) > 1)
    say(f"Read {table.n_rows:,} rows of {source.name}{several}.")
    if chosen := report.chosen_options(source):
        say(chosen)
    say()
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
) -> tuple[str, scores.Scores, str] | None:
    """Fit on every row. Returns the arguments of `say_scores`."""
    X, y, verdict = table.features, table.target, None
    score = score and table.n_rows >= _FEWEST_SCORED_ROWS
    out_of_bag = scores.OutOfBag()
    if (
        score
        and getattr(estimator, "bootstrap", False)
        and estimator.n_estimators >= _FEWEST_OUT_OF_BAG_TREES
    ):
        estimator.set_params(oob_score=out_of_bag)
    elif score:
        held, trial = models.held_rows(table.n_rows, estimator.random_state), copy.copy(estimator)
        with some_rows(X, y, ~held, room) as (some, labels):
            _fit(trial, some, labels, client, "Training on four fifths, for the score")
        with some_rows(X, y, held, room) as (some, labels):
            again = (truth for _, truth in labelled_parts(trial, some, labels))
            found = scores.of_model(trial, labelled_parts(trial, some, labels), again)
        how = f"A trial model, scored on {held.sum():,} other rows. The saved one saw all rows."
        verdict = "Held-out", found, how
        del trial, some, labels, again

    start = time.perf_counter()
    _fit(estimator, X, y, client, "Training")
    seconds = time.perf_counter() - start
    say(f"Trained a {type(estimator).__name__} on {estimator.backend_} in {seconds:.1f} s.")
    return verdict or (("Out-of-bag", out_of_bag.scores(estimator), "") if score else None)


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
