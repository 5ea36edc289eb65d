"""The harness itself records the checks that did not start or did not end."""

import json
import sys

import pytest

from benchmarks import gpu, results, tables


def outcomes(result_file):
    return {r["job"]: r["outcome"] for r in json.loads(result_file.path.read_text())["records"]}


def test_a_run_that_is_stopped_leaves_the_truth(tmp_path):
    def stop():
        raise KeyboardInterrupt

    first = results.ResultFile(tmp_path, "cpu", 1, "one")
    first.expect_checks("abcd", "abc")
    first.run_check("a", lambda: {"outcome": "passed"})
    with pytest.raises(KeyboardInterrupt):
        first.run_check("b", stop)
    assert outcomes(first) == {"a": "passed", "b": "cut short", "c": "not run", "d": "not run"}

    second = results.ResultFile(tmp_path, "cpu", 1, "two")
    second.expect_checks("abcd", "b")
    assert outcomes(second) == {"a": "passed", "b": "not run", "c": "not run", "d": "not run"}


@pytest.mark.skipif(sys.platform == "win32", reason="the harness stops process groups")
@pytest.mark.parametrize(("seconds", "outcome"), [(0, "not run"), (0.05, "cut short")])
def test_a_part_without_enough_time(tmp_path, seconds, outcome):
    endless = [sys.executable, "-c", "import signal; signal.pause()"]
    assert gpu._run("part", endless, seconds, tmp_path)["outcome"] == outcome


def test_a_table_of_intervals_shows_their_coverage():
    record = {"table": "quantiles", "job": "houses", "library": "gputree", "seconds": 2}
    content = {"machine": {"threads": 1}, "records": [record | {"score": 0.5, "coverage": 0.912}]}
    assert "| houses | 2 s (0.500, 91.2% covered) |" in tables.render(content, "quantiles")
