"""What every task of a fit does on its worker: check the version, and take a backend."""

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

import gputree
from gputree.backends import choose_backend
from gputree.kernels.backend import Backend

_gpu = threading.Lock()  # each task plans for all the card's free memory


class Settings(NamedTuple):
    backend: str
    n_threads: int  # of one task
    memory_budget: int | None
    work: float  # of the whole fit; see `choose_backend`
    version: str


@contextlib.contextmanager
def backend_for(settings: Settings) -> Iterator[Backend]:
    if settings.version != gputree.__version__:
        raise RuntimeError(
            f"A worker has gputree {gputree.__version__}, and the client has {settings.version}."
        )
    name, n_threads, budget, work, _ = settings
    backend = choose_backend(name, n_threads, work=work, memory_budget=budget)
    with contextlib.nullcontext() if backend.host() is backend else _gpu:
        yield backend
