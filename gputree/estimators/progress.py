"""What `verbose` shows on stderr."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any


@functools.cache
def _console() -> Any:
    """Bars that share one are drawn under one another."""
    from rich.console import Console

    return Console(stderr=True)


def _bar(**options: Any) -> Any:
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=_console(), redirect_stdout=False, **options)


@contextlib.contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[float], None]]:
    """Gives the function that advances a bar."""
    with _bar() as bar:
        task = bar.add_task(what, total=total)
        yield functools.partial(bar.advance, task)
        bar.update(task, completed=total)  # fractions may not add up


@contextlib.contextmanager
def passes(verbose: int) -> Iterator[Callable[[str, int, int], None] | None]:
    """Gives a `shards.pool.Report`, whose bar appears with the first pass over the shards."""
    if not verbose:
        yield None
        return
    with contextlib.ExitStack() as shown:
        bar = _bar(transient=True)

        def report(what: str, done: int, total: int) -> None:
            if not bar.task_ids:
                shown.enter_context(bar).add_task(what)
            if total and not done:
                bar.reset(bar.task_ids[0], total=total, description=f"{what}, rows")
            elif total:
                bar.update(bar.task_ids[0], completed=done)

        yield report
