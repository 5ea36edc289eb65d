"""The work runs on whatever the machine has: a GPU that works, or else the CPU, with the reason."""

import sys
import warnings

import numpy as np
import pytest

import gputree as gt
from gputree import backends
from gputree.kernels.cuda import diagnosis
from gputree.kernels.table import Table
from growth_cases import assert_identical, estimator, table

X, y = table("gini", 200)


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """Nothing has been probed or warned of, and "auto" wants a GPU for any table."""

    def forget():
        diagnosis._once.cache_clear()
        for remembered in (backends._warn_once, backends._tell_once, backends._seconds_lost):
            remembered.cache_clear()

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("GPUTREE_BACKEND", raising=False)
    monkeypatch.setattr(backends, "GPU_WORK", 0)
    monkeypatch.setattr(backends, "CPU_WORK_A_SECOND", 1e-9)
    forget()
    yield forget
    forget()


def reason_for_the_cpu(features=X):
    """The one warning of two default fits, which must also be why backend="cuda" fails."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            model = gt.DecisionTreeClassifier().fit(features, y)
            assert (model.backend_, model.score(features, y)) == ("numpy", 1)
    (warning,) = (w for w in caught if w.category is UserWarning)
    problem = backends.backend_problems()["cuda"]
    assert problem in str(warning.message)
    with pytest.raises(backends.BackendUnavailableError) as refused:
        gt.DecisionTreeClassifier(backend="cuda").fit(features, y)
    assert problem in str(refused.value)
    return problem


def set_capability(monkeypatch, card, major, minor):
    monkeypatch.setattr(card, "properties", card.properties | {"major": major, "minor": minor})


@pytest.mark.filterwarnings("error::UserWarning")
def test_without_cuda_libraries_auto_is_silent(new_process, monkeypatch):
    for name in ("cupy", "numba_cuda", "gputree.kernels.cuda.devices"):
        monkeypatch.setitem(sys.modules, name, None)
    assert gt.DecisionTreeClassifier().fit(X, y).backend_ == "numpy"
    with pytest.raises(backends.BackendUnavailableError, match=r"cuda13.*cuda12.*V100"):
        gt.DecisionTreeClassifier(backend="cuda").fit(X, y)


@pytest.mark.parametrize("cuda", [12, 13])
def test_cupy_without_numba_cuda(new_process, emulator, monkeypatch, cuda):
    import cupy

    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    monkeypatch.setattr(emulator.settings, "library", 1000 * cuda)
    problem = reason_for_the_cpu(cupy.asarray(X))
    assert problem.startswith("Numba-CUDA is not installed")
    assert problem.endswith(f'".[cuda{cuda}]".')


@pytest.mark.parametrize("library", [12090, 13000])
def test_a_card_that_is_too_old(new_process, emulator, monkeypatch, library):
    set_capability(monkeypatch, emulator.cards[0], 6, 1)
    monkeypatch.setattr(emulator.settings, "library", library)
    problem = reason_for_the_cpu()
    assert "compute capability 6.1) is not supported" in problem
    assert "install" not in problem


def test_a_v100_needs_cuda_12_under_any_driver(new_process, emulator, monkeypatch):
    set_capability(monkeypatch, emulator.cards[0], 7, 0)
    assert '".[cuda12]", after pip uninstall cupy-cuda13x' in reason_for_the_cpu()
    diagnosis._once.cache_clear()
    monkeypatch.setattr(emulator.settings, "library", 12090)
    assert backends.backend_problems()["cuda"] is None


@pytest.mark.parametrize(
    ("driver", "said"),
    [(0, "no NVIDIA driver"), (11080, "Update"), (12040, "[cuda12]"), (13000, "(no device)")],
)
def test_no_device_opens(new_process, emulator, monkeypatch, driver, said):
    def refuse():
        raise RuntimeError("no device")

    monkeypatch.setattr("cupy.cuda.runtime.getDevice", refuse)
    monkeypatch.setattr(emulator.settings, "driver", driver)
    assert said in reason_for_the_cpu()


def test_each_device_is_probed_for_itself(new_process, emulator, monkeypatch):
    import cupy

    monkeypatch.setattr(emulator.cards[0].memory, "total", 0)
    with cupy.cuda.Device(1):
        assert gt.DecisionTreeClassifier(max_depth=1).fit(X, y).backend_ == "cuda"
    assert reason_for_the_cpu().startswith("GPU 0 ")


def backends_of(n_fits, criterion="gini", **parameters):
    model = estimator(criterion, max_depth=1, n_jobs=1, **parameters)
    return [model.fit(X, y).backend_ for _ in range(n_fits)]


@pytest.fixture
def middling(new_process, emulator, monkeypatch):
    """The CPU would take 4 seconds for each fit. Calling the result starts another process."""
    work = backends.fit_work(Table((X,)), X.shape[1], 1)
    monkeypatch.setattr(backends, "CPU_WORK_A_SECOND", work / 4)
    return new_process


def test_auto_compiles_once_the_cpu_has_stood_in_for_as_long(middling):
    assert backends_of(2) == ["numpy"] * 2
    middling()
    assert backends_of(2) == ["numpy", "cuda"]
    middling()
    assert backends_of(1) == ["cuda"]
    assert backends_of(1, "entropy") == ["numpy"]  # which has kernels of its own


def test_asking_for_the_gpu_once_is_enough_until_the_kernels_change(middling, monkeypatch):
    assert backends_of(1, backend="cuda") == ["cuda"]
    middling()
    assert backends_of(1) == ["cuda"]
    middling()
    monkeypatch.setattr("gputree.kernels.jit.cache._stamp", lambda *_: b"upgraded")
    assert backends_of(1) == ["numpy"]


def test_auto_says_why_it_left_the_gpu_idle_without_opening_it(middling, monkeypatch, capsys):
    monkeypatch.setattr(diagnosis, "problem", lambda: pytest.fail("it opened the device"))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    backends_of(2)
    assert capsys.readouterr().err.count('backend="cuda"') == 1


@pytest.mark.parametrize("device", [0, 1])
def test_large_copies_under_a_per_thread_default_stream(emulator, monkeypatch, device):
    import cupy

    monkeypatch.setattr(emulator.settings, "per_thread_default_stream", True)
    monkeypatch.setattr("gputree.kernels.cuda.tuning.TUNING.copy_bytes", 256)
    with cupy.cuda.Device(device):
        on_gpu, on_cpu = (
            estimator("gini", max_depth=4, backend=name, n_jobs=2).fit(X, y)
            for name in ("cuda", "numpy")
        )
        assert_identical(on_gpu, on_cpu, X)


def test_the_memory_plan_holds_under_another_allocator(emulator, monkeypatch):
    """Importing cuDF replaces CuPy's allocator."""
    other = object()
    monkeypatch.setattr(emulator.settings, "allocator", other)
    backend = backends.choose_backend("cuda", work=0, memory_budget=1_000_000)
    with backend.running():
        first = backend.load(Table((np.zeros((75_000, 1)),)))
        with pytest.raises(MemoryError, match="only 400,000 bytes"):
            backend.load(Table((np.zeros((first.n_rows, 1)),)))
    assert emulator.settings.allocator is other


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_order_of_blocks_shapes_no_tree(emulator, seed):
    emulator.seed(seed)
    features, labels = table("gini", 1500)
    on_gpu, on_cpu = (
        estimator("gini", "RandomForest", n_estimators=2, max_depth=4, backend=name)
        for name in ("cuda", "numpy")
    )
    assert_identical(on_gpu.fit(features, labels), on_cpu.fit(features, labels), features)
