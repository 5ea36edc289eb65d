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

import joblib

from benchmarks import results

SANITIZERS = ("racecheck", "memcheck")
# Parts that run side by side, and their seconds. The first leaves its kernels for the others.
STEPS = {("kernels",): 180, ("tests", *SANITIZERS): 380, ("benchmarks",): 560}
PARTS = [part for parts in STEPS for part in parts]
PYTEST = ["-m", "pytest", "-p", "no:cacheprovider", "--tb=short", "--continue-on-collection-errors"]


def _options():
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("-k", default="", help="selects benchmarks, as in pytest")
    add("--tests-k", default="", help="selects tests, as pytest's -k does")
    add("--kernels-k", default="", help="selects the fits of kernels and sanitizers, by title")
    add("--scale", type=float, help="share of the rows: 1 on a GPU, 0.0001 on the emulator")
    add("--seconds", type=float, help="stop after this long; by default, the parts' own limits")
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


def _processes(share):
    """Most of the time goes on compiling, which the emulator does anew in each process."""
    return 1 if results.emulated() else max(1, int(share * joblib.cpu_count()))


def _tests(options):
    command = [sys.executable, *PYTEST, "-m", "cuda and not slow", "-k", options.tests_k]
    if importlib.util.find_spec("xdist") and _processes(1 / 2) > 1:
        command += ["-n", str(_processes(1 / 2))]
    return [*command, "--maxfail=20", "--durations=5"]


def _fits(options, share):
    command = [sys.executable, "-m", "benchmarks.gpu_cases", f"--words={options.kernels_k}"]
    return [*command, f"--processes={_processes(share)}"]


def _timings(options):
    command = [*results.python(results.emulated()), *PYTEST, "benchmarks/test_gpu.py", "-v"]
    command += [f"--scale={options.scale}", f"--output={options.output}"]
    return [*command, f"--commit={options.commit}", "-k", options.k, "--benchmark-quiet"]


def _sanitize(part, options, seconds):
    folders = os.pathsep.join([os.environ["PATH"], "/usr/local/cuda/bin"])
    tool = shutil.which("compute-sanitizer", path=folders)
    if results.emulated() or not tool:
        why = "the emulator's own checks are always on" if tool else "no compute-sanitizer"
        print(f"== {part}: not run; {why}", flush=True)
        return {"outcome": "not run", "summary": why}
    # cuda-bindings asks the driver for functions that it may lack, which counts as an API error.
    # One in a call of ours raises, and so fails the check anyway.
    flags = ["--error-exitcode", "1", "--report-api-errors", "no", "--target-processes", "all"]
    command = [tool, "--tool", part, *flags, *_fits(options, 1 / 4)]
    return _run(part, command, seconds, options.output)


def _run_part(part, options, seconds):
    if part in SANITIZERS:
        return _sanitize(part, options, seconds)
    make = {"kernels": lambda o: _fits(o, 1), "tests": _tests, "benchmarks": _timings}[part]
    return _run(part, make(options), seconds, options.output)


def _run_steps(options, result_file):
    """Each part's outcome. The time that a step leaves goes to the later ones."""
    steps = [([p for p in parts if p in options.parts], limit) for parts, limit in STEPS.items()]
    steps, outcomes = [step for step in steps if step[0]], []
    deadline = time.monotonic() + (options.seconds or sum(limit for _, limit in steps))

    def run(part, seconds):
        return result_file.run_check(part, lambda: _run_part(part, options, seconds))

    for number, (parts, limit) in enumerate(steps):
        seconds = (deadline - time.monotonic()) * limit / sum(n for _, n in steps[number:])
        with ThreadPoolExecutor() as pool:
            outcomes += pool.map(run, parts, [seconds] * len(parts))
    return outcomes, time.monotonic() > deadline


def _print_figures(records):
    for record in (record for record in records if record["table"] != "checks"):
        figures = [f"{1000 * record['seconds']:.1f} ms"]
        figures += [f"score {record['score']:.4f}"] if "score" in record else []
        figures += [f"{record['device_bytes'] / 1e6:.0f} MB"] if "device_bytes" in record else []
        figures += [f"target {record['target']}"] if record.get("target") else []
        if longest := record.get("stages", {}).get("longest launch"):
            figures.append(f"longest launch {1000 * longest:.1f} ms")
        print(f"{record['job']} | {record['library']}", *figures, sep=" | ")


def main():
    options = _options()
    sys.path.insert(0, str(results.ROOT / "tests"))
    from devices import device

    if device().kind == "none":
        sys.exit(device().description)
    options.scale = options.scale or (1e-4 if results.emulated() else 1.0)
    options.output = options.output.resolve()
    options.output.mkdir(parents=True, exist_ok=True)
    result_file = results.ResultFile(options.output, "gpu", options.scale, options.commit)
    print("On", device().description, result_file.content["versions"], flush=True)
    result_file.expect_checks(PARTS, options.parts)
    outcomes, out_of_time = _run_steps(options, result_file)
    _print_figures(r for r in result_file.content["records"] if r["commit"] == options.commit)
    print("Results are in", result_file.path)
    sys.exit(int("failed" in outcomes or "cut short" in outcomes or out_of_time))


if __name__ == "__main__":
    main()
