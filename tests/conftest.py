"""The `backend` and `emulator` fixtures, and the rules for skipping CUDA tests."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from devices import device

DEVICE = device()
NEEDS_EMULATOR = "reads the emulator's counters, and this is a real GPU"

# The first example of a property compiles kernels, so no deadline can hold.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_report_header():
    return f"CUDA tests: {DEVICE.description}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "emulator" in item.fixturenames:
            item.add_marker(pytest.mark.cuda)
        if DEVICE.kind != "gpu" and item.get_closest_marker("cuda"):
            # The emulator compiles anew in each process, so one process takes all its tests.
            item.add_marker(pytest.mark.xdist_group("cuda"))
        if DEVICE.kind == "none" and item.get_closest_marker("cuda"):
            item.add_marker(pytest.mark.skip(reason=DEVICE.description))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With GPUTREE_REQUIRE_CUDA_TESTS=1, a CUDA test that is skipped fails."""
    report = yield
    required = os.environ.get("GPUTREE_REQUIRE_CUDA_TESTS") == "1"
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if required and skipped and item.get_closest_marker("cuda"):
        reason = report.longrepr[-1]
        if NEEDS_EMULATOR not in reason:
            report.outcome, report.longrepr = "failed", f"CUDA tests are required. {reason}"
    return report


def pytest_runtest_logfinish():
    """Compilers leave millions of objects behind, which each later collection would walk again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["numpy", pytest.param("cuda", marks=pytest.mark.cuda)])
def backend(request):
    return request.param


@pytest.fixture
def emulator():
    """The `gpu_emulator` module, with its counters at zero."""
    if DEVICE.kind == "gpu":
        pytest.skip(NEEDS_EMULATOR)
    import gpu_emulator

    gpu_emulator.counts.clear()
    return gpu_emulator
