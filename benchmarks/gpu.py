"""Checks and times the CUDA backend. Without a GPU it rehearses on the emulator."""

import argparse
import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import results

SANITIZERS = ("memcheck", "racecheck")
PARTS = ("tests", *SANITIZERS, "benchmarks")
PYTEST = ["-m", "pytest", "-p", "no:cacheprovider", "--tb=short", "--continue-on-collection-errors"]


def _options():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("-k", default="", help="selects benchmarks, as in pytest")
    add("--tests-k", default="", help="selects tests, as pytest's -k does")
    add("--scale", type=float, help="share of the rows: 1 on a GPU, 0.0001 on the emulator")
    add("--seconds", type=float, default=465, help="stop after this long")
    add("--output", type=Path, default=results.FOLDER, help="folder for the result file and logs")
    add("--commit", default=results.commit(), help="the commit to record, where git cannot tell")
    return parser.parse_args()


def _run(part, command, seconds, folder):
    """Runs a command into PART.log, and says how it ended."""
    if seconds <= 0:
        return {"outcome": "not run", "summary": "no time was left"}
    log, start = folder / f"{part}.log", time.monotonic()
    with log.open("w") as out:
        process = subprocess.Popen(
            command,
            cwd=results.ROOT,
            env=results.environment(),
            stdout=out,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            outcome = "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "cut short"
            os.killpg(process.pid, signal.SIGINT)  # pytest then reports the failures so far
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with the sanitizer's child
                process.wait()
    lines = log.read_text(errors="replace").splitlines() or [""]
    if outcome == "failed" and any("Device not supported" in line for line in lines):
        outcome = "not supported on this device"  # compute-sanitizer, in some sandboxes
    seconds = time.monotonic() - start
    shown = lines[-1:] if outcome == "passed" else lines[-25:]
    print(f"== {part}: {outcome} in {seconds:.0f} s", *shown, sep="\n", flush=True)
    return {"outcome": outcome, "seconds": seconds, "summary": lines[-1].strip("= ")}


def _check(part, options, seconds):
    if part == "tests":
        command = [sys.executable, *PYTEST, "-m", "cuda and not slow", "-k", options.tests_k]
        if importlib.util.find_spec("xdist") and not results.emulated():
            command += ["-n", str(min(8, os.cpu_count()))]  # most of the time goes on compiling
        return _run(part, [*command, "--maxfail=20", "--durations=5"], seconds, options.output)
    command = [*results.python(results.emulated()), "-m", "gputree", "info", "--check"]
    if not results.emulated():
        folders = os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin"])
        if not (tool := shutil.which("compute-sanitizer", path=folders)):
            print(f"== {part}: compute-sanitizer is not installed")
            return {"outcome": "not run", "summary": "compute-sanitizer is not installed"}
        # cuda-bindings asks the driver for functions that it may lack, which counts as an API
        # error. One in a call of ours raises, and so fails the check anyway.
        flags = ["--error-exitcode", "1", "--report-api-errors", "no"]
        command = [tool, "--tool", part, *flags, *command]
    return _run(part, command, seconds, options.output)


def _time(options, scale, seconds):
    command = [*results.python(results.emulated()), *PYTEST, "benchmarks/test_gpu.py", "-v"]
    command += [f"--scale={scale}", f"--output={options.output}", f"--commit={options.commit}"]
    command += ["-k", options.k, "--benchmark-quiet"]
    return _run("benchmarks", command, seconds, options.output)


def _print_figures(records):
    for record in records:
        figures = [f"{1000 * record['seconds']:.1f} ms"]
        figures += [f"score {record['score']:.4f}"] if "score" in record else []
        figures += [f"{record['device_bytes'] / 1e6:.0f} MB"] if "device_bytes" in record else []
        print(f"{record['job']} | {record['library']}", *figures, sep=" | ")


def main():
    options = _options()
    deadline = time.monotonic() + options.seconds
    sys.path.insert(0, str(results.ROOT / "tests"))
    from devices import device

    if device().kind == "none":
        sys.exit(device().description)
    scale = options.scale or (1e-4 if results.emulated() else 1.0)
    options.output = options.output.resolve()
    options.output.mkdir(parents=True, exist_ok=True)
    result_file = results.ResultFile(options.output, "gpu", scale, options.commit)
    print("On", device().description, result_file.content["versions"], flush=True)
    checks = [part for part in options.parts if part != "benchmarks"]
    if results.emulated() and set(SANITIZERS) <= set(checks):
        checks.remove("racecheck")  # the emulator has one set of checks, always on
    seconds = options.seconds * (0.45 if "benchmarks" in options.parts else 1)
    result_file.expect_checks(PARTS, options.parts)

    def check(part):
        return result_file.run_check(part, lambda: _check(part, options, seconds))

    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(check, checks))
    if "benchmarks" in options.parts:
        left = deadline - time.monotonic()
        outcomes.append(result_file.run_check("benchmarks", lambda: _time(options, scale, left)))
        _print_figures(r for r in result_file.content["records"] if r["table"] != "checks")
    print("Results are in", result_file.path)
    out_of_time = time.monotonic() > deadline
    sys.exit(int("failed" in outcomes or "cut short" in outcomes or out_of_time))


if __name__ == "__main__":
    main()
