"""The fits of `gputree info --check`, which reach every kernel, the likeliest faults first.

Given several processes, each fit has a new one: they compile side by side, and a fault that spoils
its CUDA context hides no other.
"""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor, as_completed

from gputree.cli.check import CASES, outcome_of

# After one plain fit, which shows a fault that all share: the kernels that no GPU has run yet.
_FIRST = ("2 classes", "no bins", "absolute error", "shards", "explained", "quantiles", "sparse")


def _place(case):
    return next((k for k, word in enumerate(_FIRST) if word in str(case)), len(_FIRST))


def _try(case):
    from devices import device

    device()
    return case, outcome_of(case)


def _outcomes(cases, n_processes):
    if n_processes == 1:
        yield from map(_try, cases)
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(n_processes, context, max_tasks_per_child=1) as pool:
        for future in as_completed([pool.submit(_try, case) for case in cases]):
            yield future.result()


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_cases", description=__doc__)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--words", default="", help="only the fits whose title has these")
    options = parser.parse_args()
    cases, n_same = [case for case in sorted(CASES, key=_place) if options.words in str(case)], 0
    for case, outcome in _outcomes(cases, options.processes):
        n_same += outcome == "same"
        print(f"{case}: {outcome}", flush=True)
    print(f"{n_same} of {len(cases)} fits equal the CPU's")
    sys.exit(n_same < len(cases) or not cases)


if __name__ == "__main__":
    main()
