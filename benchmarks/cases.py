"""Turns jobs and libraries into pytest parameters, with ids that `-k` can select."""

import re

import pytest


def cases(name, job, libraries, *values):
    """`libraries` maps each to whether it runs without --all-peers."""
    return [
        pytest.param(
            job,
            library,
            *values,
            id=re.sub(r"[^\w-]+", "_", f"{name}-{library}".replace(",", "")),
            marks=() if always else pytest.mark.slow_peer,
        )
        for library, always in libraries.items()
    ]
