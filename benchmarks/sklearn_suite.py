"""Usage: python -m benchmarks.sklearn_suite [pytest options]

Runs the installed scikit-learn's own tests of trees and forests on gputree's estimators, and prints
the share that pass and the failures, grouped by test.
"""

import contextlib
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import sklearn
from sklearn import ensemble, tree

import gputree

MODULES = (
    "sklearn.tree.tests.test_tree",
    "sklearn.tree.tests.test_monotonic_tree",
    "sklearn.ensemble.tests.test_forest",
)


class Swap:
    """A pytest plugin. Only the public names change, so scikit-learn's own code keeps its trees."""

    def pytest_configure(self):
        for module in (tree, ensemble):
            for name in set(module.__all__) & set(gputree.__all__):
                if isinstance(getattr(module, name), type):
                    setattr(module, name, getattr(gputree, name))

    def pytest_terminal_summary(self, terminalreporter):
        stats, say = terminalreporter.stats, terminalreporter.write_line
        reasons = defaultdict(Counter)
        for report in stats.get("failed", []) + stats.get("error", []):
            crash = getattr(report.longrepr, "reprcrash", None)
            reason = " ".join((crash.message if crash else report.longreprtext).split())
            path, _, case = report.location
            reasons[f"{Path(path).stem}: {case.partition('[')[0]}"][reason[:150]] += 1
        for test, counts in sorted(reasons.items()):
            say(f"{counts.total():4} {test}")
            for reason, count in counts.most_common(3):
                say(f"     {count:4} {reason}")
        passed = len(stats.get("passed", []))
        total = passed + sum(counts.total() for counts in reasons.values())
        say(f"scikit-learn {sklearn.__version__}: {passed:,} of {total:,} cases pass", bold=True)
        say(f"That is {passed / max(total, 1):.1%}.")


def main():
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", "--pyargs", *MODULES]
    # From an empty folder, our own settings and fixtures do not apply.
    with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):
        return pytest.main([*options, *sys.argv[1:]], plugins=[Swap()])


if __name__ == "__main__":
    sys.exit(main())
