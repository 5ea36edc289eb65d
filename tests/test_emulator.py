"""Right kernels give NumPy's answers; each planted fault is caught."""

import math
import os
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from devices import device

if device().kind != "emulator":
    pytest.skip(f"the emulator is not in use: {device().description}", allow_module_level=True)

import cupy as cp
from numba import cuda
from numba.cuda import libdevice
from numba.extending import register_jitable

import gpu_emulator

pytestmark = [pytest.mark.cuda, pytest.mark.filterwarnings("ignore:.*Grid size")]
FULL = 0xFFFFFFFF
CODES = np.random.default_rng(0).integers(0, 256, 100_000).astype(np.uint8)


def histogram(barrier=True, atomic=True, cleared=True):
    @cuda.jit
    def kernel(codes, out):
        table = cuda.shared.array(256, np.int32)
        if cleared:
            table[cuda.threadIdx.x] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), len(codes), cuda.gridsize(1)):
            if atomic:
                cuda.atomic.add(table, codes[i], 1)
            else:
                table[codes[i]] += 1
        if barrier:
            cuda.syncthreads()
        cuda.atomic.add(out, cuda.threadIdx.x, table[cuda.threadIdx.x])

    out = cp.zeros(256, np.int64)
    kernel[7, 256](cp.asarray(CODES), out)
    return out.get()


def test_histogram():
    assert np.array_equal(histogram(), np.bincount(CODES))


@pytest.mark.parametrize("fault", ["barrier", "atomic", "cleared"])
def test_races_and_stale_shared_memory_change_the_result(fault):
    assert not np.array_equal(histogram(**{fault: False}), np.bincount(CODES))


@register_jitable
def warp_scan(value):
    for step in (1, 2, 4, 8, 16):
        below = cuda.shfl_up_sync(FULL, value, step)
        if cuda.laneid >= step:
            value += below
    return value


def test_warp_calls():
    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        out[0, i] = warp_scan(x[i])
        out[1, i] = cuda.popc(cuda.ballot_sync(FULL, x[i] % 2 == 1) & cuda.lanemask_lt())
        out[2, i] = cuda.popc(cuda.match_any_sync(FULL, x[i] % 5))
        out[3, i] = cuda.shfl_xor_sync(FULL, x[i], 3) + cuda.shfl_sync(FULL, x[i], 7)
        out[4, i] = cuda.shfl_down_sync(FULL, x[i], 1)
        out[5, i] = cuda.syncthreads_count(np.int32(x[i] % 2)) + cuda.any_sync(FULL, i == 40)

    x = np.random.default_rng(1).integers(0, 2**40, (12, 32))
    out = cp.empty((6, x.size), np.int64)
    kernel[3, 128](cp.asarray(x.ravel()), out)
    odd = x % 2
    expected = [
        x.cumsum(1),
        odd.cumsum(1) - odd,
        (x[:, :, None] % 5 == x[:, None] % 5).sum(2),
        x[:, np.arange(32) ^ 3] + x[:, [7]],
        np.c_[x[:, 1:], x[:, -1]],
        odd.reshape(3, -1).sum(1).repeat(128) + (np.arange(x.size) // 32 == 1),
    ]
    assert np.array_equal(out.get(), [e.ravel() for e in expected])


def test_tuples_dynamic_memory_constants_and_other_atomics():
    Bundle = namedtuple("Bundle", "values scale flag")
    table = np.arange(64.0)

    @cuda.jit(launch_bounds=64)
    def kernel(bundle, out):
        scratch, mine = cuda.shared.array(0, np.float64), cuda.local.array(4, np.float64)
        t = cuda.threadIdx.y * 8 + cuda.threadIdx.x
        mine[t % 4] = bundle.values[t] * bundle.scale + table[t]
        scratch[t] = mine[t % 4]
        cuda.syncthreads()
        if bundle.flag and not math.isnan(scratch[t]):
            cuda.atomic.add(out, 0, math.sqrt(scratch[len(scratch) - 1 - t] ** 2))
            cuda.atomic.max(out, 1, scratch[t])

    out = cp.zeros(2)
    kernel[1, (8, 8), 0, 512](Bundle(cp.arange(128.0)[::2], np.float32(0.5), True), out)
    assert out.get().tolist() == [2 * table.sum(), 126]


def test_arithmetic_is_the_compiled_kind():
    @cuda.jit
    def kernel(x, small, out):
        out[0] = x[0] * x[1] + x[2]
        out[1] = libdevice.dmul_rn(x[0], x[1]) + x[2]
        out[2] = small[0] * 256

    out = cp.zeros(3)
    kernel[1, 1](cp.asarray([1 + 2.0**-30, 1 - 2.0**-30, -1]), cp.full(1, 200, np.uint8), out)
    assert out.get().tolist() == [-(2.0**-60), 0, 51200]


@register_jitable
def product(a, b):
    return a * b


def test_products_fuse_across_calls():
    @cuda.jit
    def kernel(x, out):
        out[0] = product(x[0], x[1]) + x[2]
        out[1] = x[0] ** 2 - (1 + 2.0**-29)

    out = cp.zeros(2)
    kernel[1, 1](cp.asarray([1 + 2.0**-30, 1 - 2.0**-30, -1]), out)
    assert out.get().tolist() == [-(2.0**-60), 2.0**-60]


@pytest.mark.parametrize(("guarded", "fusable"), [(True, 0), (False, 1)])
def test_products_that_a_gpu_may_fuse_are_counted(guarded, fusable):
    @cuda.jit
    def kernel(x):
        used_twice = libdevice.dmul_rn(x[0], x[1]) if guarded else x[0] * x[1]
        x[0], x[1] = used_twice + x[2], used_twice / x[2]

    kernel[1, 1](cp.ones(3))
    assert gpu_emulator.kernels[kernel.overloads[kernel.signatures[0]]].fusable == fusable


@cuda.jit(launch_bounds=64)
def faulty(x, fault):
    i = cuda.grid(1)
    if fault == 0:
        x[i + 1] = 1
    elif fault == 1 and i % 2:
        cuda.syncthreads()
    elif fault == 2 and i % 2:
        cuda.syncwarp()
    elif fault == 3:
        cuda.shared.array(8, np.int32)[i] = 1
    elif fault == 4:
        x[i] = cuda.ballot_sync(FULL, True) if i % 2 else cuda.shfl_sync(FULL, np.int32(i), 0)
    elif fault == 5:
        x[i] = 1 << (i + 33)
    elif fault == 6:
        x[i] = np.uint8(x[i] - 1)
    elif fault == 7:
        first, second = cuda.shared.array(32, np.int32), cuda.shared.array(32, np.int32)
        first[i + 1], second[i] = 1, 2
    else:
        x[i] = 1 << (i + 60) if i < 4 else np.int8(x[i] - 128)
    cuda.syncthreads()


@pytest.mark.parametrize(
    ("launch", "fault", "message"),
    [
        ((1, 32), 0, "write out of bounds"),
        ((1, 32), 1, "divergent barrier"),
        ((1, 32), 2, "never reach"),
        ((1, 32), 3, "write out of bounds"),
        ((1, 32), 4, "never reach"),
        ((1, 32), 5, "shift by"),
        ((1, 32), 6, "does not fit"),
        ((1, 32), 7, "write out of bounds"),
        ((1, 128), 9, "too many threads"),
        ((1, 32, 0, 50_000), 9, "shared memory"),
    ],
)
def test_faults_are_named(launch, fault, message):
    with pytest.raises(gpu_emulator.KernelError, match=message):
        faulty[launch](cp.zeros(32), fault)
    faulty[1, 32](cp.zeros(32), 9)


def test_host_and_device_do_not_mix():
    device, host = cp.arange(4), np.arange(4)
    for mix in (
        lambda: device + host,
        lambda: cp.cumsum(host),
        lambda: np.asarray(device),
        lambda: faulty[1, 4](host, 9),
    ):
        with pytest.raises(TypeError):
            mix()


def test_array_code_and_its_waits():
    before = gpu_emulator.counts["host waits"]
    x = cp.asarray([3, 1, 2])
    x += 1
    y = cp.concatenate([cp.sort(x), cp.where(x > 2, 2 * x, 0).astype(np.int32)]).cumsum()
    assert gpu_emulator.counts["host waits"] == before
    assert int(y[y > 5].max()) == 23
    assert gpu_emulator.counts["host waits"] == before + 2


def test_memory_runs_out_and_comes_back(monkeypatch):
    monkeypatch.setattr(gpu_emulator.memory, "total", gpu_emulator.memory.used + 1000)
    held = cp.zeros(100)
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        cp.zeros(100)
    del held
    assert cp.zeros(100).nbytes == 800


@cuda.jit(cache=True)
def fill(x, value):
    x[cuda.grid(1)] = value


@pytest.mark.parametrize(
    ("launch", "error"),
    [
        ((0, 4), ValueError),
        ((np.int64(3), 1), ValueError),
        ((1, 4, 7), TypeError),
        ((1, 4, cp.cuda.Stream()), TypeError),
    ],
)
def test_launches_that_numba_refuses(launch, error):
    with pytest.raises(error):
        fill[launch](cp.zeros(4), 1)


def test_arguments_that_numba_refuses():
    kernel = cuda.jit(lambda unused: None)
    for argument in (None, (1, None), "text"):
        with pytest.raises(NotImplementedError):
            kernel[1, 1](argument)
    with pytest.raises(NotImplementedError, match="debug"):
        cuda.jit(debug=True, opt=False)(fill.py_func)[1, 1](cp.zeros(1), 1)


def test_a_small_grid_warns():
    with pytest.warns(Warning, match="Grid size 5"):
        fill[5, 1](cp.zeros(5), 1)


def test_ways_to_launch():
    x, flags = cp.zeros(4), cp.zeros(4, bool)
    cuda.jit("void(float64[::1], int64)")(fill.py_func)[1, 1](x, 1)
    fill.forall(1, 1)(x[1:], 2)
    fill[1, 1, cuda.external_stream(cp.cuda.get_current_stream().ptr)](x[::-1], np.float32(4))
    with ThreadPoolExecutor() as pool:
        pool.submit(fill[1, 2], flags[::2], np.True_).result()
    assert (x.tolist(), flags.tolist()) == ([1, 2, 0, 4], [True, False, True, False])
    assert fill.signatures
    assert all(kernel.registers for kernel in gpu_emulator.kernels.values())


def test_reshape_runs_but_cannot_be_cached():
    def kernel(x):
        x.reshape(2, 3)[1, 1] = 1

    x = cp.zeros(6)
    cuda.jit(kernel)[1, 1](x)
    assert x.tolist() == [0, 0, 0, 0, 1, 0]
    with pytest.raises(RuntimeError, match="Cannot pickle"):
        cuda.jit(cache=True)(kernel)[1, 1](x)


def test_print_and_libdevice(capfd):
    @cuda.jit(fastmath=True)
    def kernel(x):
        print("bits", libdevice.float_as_int(x[0]), cuda.brev(np.uint32(1)), x[1] ** np.int32(3))
        print(math.log2(x[1]), x[0] / x[1], libdevice.double2ll_rn(x[1] + 0.5))

    kernel[1, 1](cp.asarray([1, 2], np.float32))
    assert capfd.readouterr().out == "bits 1065353216 2147483648 8.000000\n1.000000 0.500000 2\n"


@pytest.mark.parametrize(
    "code",
    [
        "x + [1, 2, 3, 4]",
        "cp.maximum(x, (1, 2, 3, 4))",
        "cp.add(x, 1, where=x > 1)",
        "cp.cumsum([1, 2])",
        "cp.concatenate([[0], x])",
        "cp.asarray([x[0], 1])",
        "cp.where(True, x, 0)",
        "cp.lexsort((x, x))",
        "cp.zeros(x[1])",
        "cp.bincount(x, minlength=x.max())",
        "cp.searchsorted(x, [1])",
        "x.searchsorted(np.int64(1))",
        "cp.argsort(x, kind='mergesort')",
        "x[::2].sort()",
        "x.take(x, mode='clip')",
        "x.max(initial=0)",
        "x.item(0)",
        "x.astype(float, casting='safe')",
        "cp.add.at(x.astype(np.uint8), x, 1)",
        "cp.add.reduce(x, initial=1)",
        "x[:] = [1, 2, 3, 4]",
        "x[1:] = x[:-1]",
        "cp.eye(4)[x > 1, x > 1]",
        "x.get(out=np.empty(4))",
        "x[::2].set(np.arange(2))",
        "x.flat",
        "x.shape = 2, 2",
        "{x}",
        "list(x[0])",
        "np.from_dlpack(x)",
        "cp.cuda.Device().free_all_blocks()",
    ],
)
def test_array_code_that_is_refused(code):
    refusals = (TypeError, ValueError, IndexError, AttributeError, NotImplementedError, BufferError)
    with pytest.raises(refusals):
        exec(code, {"cp": cp, "np": np, "x": cp.arange(4)})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("code", "waits"),
    [
        ("cp.repeat(x, 2), cp.searchsorted(x, 1), cp.empty_like(x), np.float32(2) * x / 0", 0),
        ("x[1:] += 1; x[[0, 1]] = 2; x.sort(); cp.add.at(x, x % 2, 1); x.reshape((2, 2))", 0),
        ("cp.array_equal(x, x).dtype, cp.count_nonzero(x).device, cp.cuda.Stream.null.ptr", 0),
        ("cp.add.at(x, (x % 2,), 1); cp.add.reduce(x, 0); cp.matmul(x, x)", 0),
        ("cp.repeat(x, x)", 1),
        ("cp.nanmax(x)", 1),
        ("x[[True, False, True, True]]", 1),
        ("cuda.as_cuda_array(x)", 1),
        ("cp.bincount(x)", 2),
        ("f'{x[0]:.1f}', str(x)", 2),
    ],
)
def test_array_code_that_is_accepted(code, waits):
    before = gpu_emulator.counts["host waits"]
    exec(code, {"cp": cp, "np": np, "cuda": cuda, "x": cp.arange(4)})
    assert gpu_emulator.counts["host waits"] - before == waits


@pytest.mark.parametrize(
    ("code", "same"),
    [
        ("x.mean()", False),
        ("xp.cumsum(x)", False),
        ("xp.bincount(n, weights=x)", False),
        ("xp.log2(n + 1.0)", False),
        ("n.mean()", True),
        ("xp.floor(x).sum()", True),
        ("xp.cumsum(x > 1)", True),
    ],
)
def test_float_sums_and_logarithms_differ_from_numpy_in_the_last_bit(code, same):
    device, host = (
        eval(code, {"xp": xp, "n": xp.asarray(CODES), "x": xp.asarray(CODES / 13)})
        for xp in (cp, np)
    )
    assert np.array_equal(device.get(), host) == same
    np.testing.assert_array_max_ulp(device.get() * 1.0, host * 1.0, 1)


def test_sorting_is_stable():
    assert np.array_equal(cp.argsort(cp.asarray(CODES * 1.0)).get(), CODES.argsort(kind="stable"))


def test_any_writer_wins_at_a_repeated_index():
    x = cp.zeros((8, 2), int)
    x[cp.arange(800) % 8, 1] = cp.arange(800)
    assert np.array_equal(x.get()[:, 1] % 8, range(8))
    assert x.get()[:, 1].min() < 792
    assert not x[:, 0].any()


def test_new_arrays_are_row_major():
    x = cp.asarray(np.ones((4, 3), order="F"))
    assert all(y.flags.f_contiguous for y in (x, x.astype(int), cp.zeros_like(x), x[:, 1:]))
    assert all(y.flags.c_contiguous for y in (x + 1, cp.sort(x), x.T.copy()[:, [0, 2]]))


def test_command_line(tmp_path):
    (tmp_path / "beside.py").write_text("import cupy\nsize = cupy.zeros(3).size")
    (tmp_path / "script.py").write_text("import sys, beside\nsys.exit(beside.size)")
    command = [sys.executable, "-m", "gpu_emulator"]
    env = {**os.environ, "PYTHONPATH": str(Path(gpu_emulator.__file__).parents[1])}
    for args, code, said in [([tmp_path / "script.py"], 3, "24 peak"), ([], 1, "Usage")]:
        done = subprocess.run([*command, *args], env=env, capture_output=True, text=True)
        assert (done.returncode, said in done.stderr) == (code, True)


def test_the_seed_chooses_the_order_of_blocks():
    @cuda.jit
    def kernel(order, cursor):
        order[cuda.atomic.add(cursor, 0, 1)] = cuda.blockIdx.x

    def order(seed):
        gpu_emulator.seed(seed)
        found = cp.empty(200, np.int64)
        kernel[200, 1](found, cp.zeros(1, np.int64))
        return found.tolist()

    assert order(1) == order(1) != order(2)
    assert sorted(order(0)) == list(range(200))
    assert len(set(np.diff(order(0)) % 200)) > 100  # no fixed step


USES = ["x + 1", "x[x > 0]", "x[0] = 1", "cp.sort(x)", "x.get()", "fill[1, 1](x, 1)"]


@pytest.mark.parametrize("code", USES)
def test_work_on_the_wrong_device_is_refused(code):
    with cp.cuda.Device(1):
        names = {"cp": cp, "fill": fill, "x": cp.zeros(4)}
        exec(code, names)
    with pytest.raises(gpu_emulator.DeviceError, match="device 0 with an array of device 1"):
        exec(code, names)
    assert (cp.asarray(names["x"]).device.id, cp.from_dlpack(names["x"]).device.id) == (0, 1)


@pytest.mark.parametrize("code", USES)
@pytest.mark.parametrize(
    "wait",
    [
        "stream.synchronize()",
        "cp.cuda.Device().synchronize()",
        "cp.cuda.Stream.null.wait_event(stream.record())",
        "with stream: x.__dlpack__(stream=legacy)",
    ],
)
def test_work_before_its_producer_is_refused(code, wait):
    with cp.cuda.Stream(non_blocking=True) as stream:
        names = {"cp": cp, "fill": fill, "stream": stream, "x": cp.zeros(4)}
    with pytest.raises(gpu_emulator.DeviceError, match="did not wait"):
        exec(code, names)
    exec(f"{wait}\n{code}", names | {"legacy": gpu_emulator.cards[0].legacy.ptr})
