"""What `train`, `predict` and `evaluate` say of their input and of a model's scores."""

from typing import Any

from gputree.cli.model_input import ModelInput
from gputree.cli.notation import flags
from gputree.cli.scores import Scores
from gputree.cli.source import Source
from gputree.cli.terminal import remark, say, say_table

_TITLES = {
    "r2": "R2",
    "auc": "AUC",
    "log_loss": "log loss",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
}
_MOST_CLASSES = 50


def chosen_options(source: Source) -> str:
    """What the files themselves settled."""
    known = source.given._replace(delimiter=source.given.delimiter or ",")
    chosen = flags(source.notation._replace(**source.detected).unlike(known))
    return f"Read as with {chosen}" if chosen and source.is_csv else ""


def remark_on_input(rows: ModelInput) -> None:
    if chosen := chosen_options(rows.source):
        remark(chosen)
    for name, column in rows.found.items():
        if column.name != name:
            remark(f"Column {column.name!r} is read as the model's {name!r}.")
    for name, count in (+rows.unseen).items():
        remark(f"Categories of {name!r} unseen in training, read as missing: {count:,} rows.")


def say_scores(how: str, found: Scores, note: str) -> None:
    (name, main), *others = found["scores"].items()
    answer = found["baseline_answer"]
    answer = repr(answer) if "classes" in found else f"the mean, {answer:.6g}"
    say(
        f"\n{how} {_TITLES.get(name, name)}: {main['model']:.4f}, against a baseline of "
        f"{main['baseline']:.4f} for always answering {answer}."
    )
    if main["model"] <= main["baseline"]:
        say(f"By {_TITLES.get(name, name)}, the model does no better than that.")
    if unknown := found.get("rows_of_unknown_classes"):
        say(f"Rows of classes that the model never saw, counted as wrong: {unknown:,}.")
    say(note and f"{note}\n")
    rows = [(_TITLES[name], *(_figure(v, name) for v in both.values())) for name, both in others]
    say_table(("score", "model", "baseline"), rows)
    if classes := found.get("classes"):
        _say_classes(classes)


def _say_classes(classes: list[dict[str, Any]]) -> None:
    shown = classes
    if len(classes) > _MOST_CLASSES:
        shown = sorted(classes, key=lambda one: -one["rows"])[:_MOST_CLASSES]
    figures = "precision", "recall", "baseline"
    rows = [(str(c["label"]), f"{c['rows']:,}", *(_figure(c[f]) for f in figures)) for c in shown]
    say()
    say_table(("class", "rows", *figures), rows)
    if more := len(classes) - len(shown):
        say(f"  and {more:,} smaller classes, which `evaluate --json` lists")


def _figure(value: float | None, name: str = "") -> str:
    """An error has the target's scale, which may be any."""
    return "-" if value is None else format(value, ",.6g" if name in ("mae", "rmse") else ".4f")
