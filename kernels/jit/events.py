"""Tells the caller when a kernel is about to be compiled."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from numba.core import event


def before_compiling(notify: Callable[[], None]) -> AbstractContextManager[Any]:
    """Within the block, `notify` is called for each function that is not in the cache."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", Listener())
