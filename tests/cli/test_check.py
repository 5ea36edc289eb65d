"""`gputree info --check` passes where the backends agree, and only there."""

import pytest

from gputree.cli import check, run


@pytest.fixture
def report(monkeypatch, capfd):
    """Of one small case; the tests of the compiled kernels run them all."""
    monkeypatch.setattr(check, "CASES", [check.CASES[0]._replace(rows=100)] * 2)
    return lambda: (run(["info", "--check"]), capfd.readouterr().out)


@pytest.mark.cuda
def test_a_gpu_that_agrees(report):
    status, out = report()
    assert status == 0
    assert "compute capability" in out
    assert "All 2 fits are the same" in out


@pytest.mark.cuda
def test_the_last_bit_of_a_prediction_counts(report, monkeypatch):
    from gputree.kernels.cuda.backend import CudaBackend

    def predict(self, trees, raw, skip, sums):
        right(self, trees, raw, skip, sums)
        sums.view("int64")[0, 0] ^= 1

    right = CudaBackend.predict
    monkeypatch.setattr(CudaBackend, "predict", predict)
    status, out = report()
    assert status == 1
    assert "DIFFERS in predictions\n" in out


@pytest.mark.cuda
def test_a_fit_that_fails_is_reported_and_the_rest_still_run(report, monkeypatch):
    def fail(*_):
        raise RuntimeError("illegal address")

    monkeypatch.setattr("gputree.kernels.cuda.backend.CudaBackend.load", fail)
    status, out = report()
    assert (status, out.count("FAILED with RuntimeError: illegal address")) == (1, 2)


def test_without_a_gpu_nothing_passes(report, monkeypatch):
    monkeypatch.setattr("gputree.kernels.cuda.diagnosis.problem", lambda: "there is no driver.")
    status, out = report()
    assert status == 1
    assert "there is no driver." in out
    assert "Nothing was checked" in out
