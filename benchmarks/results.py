"""Result files: a description of the machine, and a record for each (table, job, library)."""

import json
import os
import platform
import re
import subprocess
import sys
import threading
from importlib import metadata
from pathlib import Path

import joblib

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "benchmarks" / "results"
_PACKAGES = "(numpy|numba|cupy|scikit-learn|lightgbm|xgboost|ydf|pandas)(-.*)?"


def emulated():
    return "gpu_emulator" in sys.modules


def python(emulator=False):
    """The command for a new process, on the emulator if asked."""
    return [sys.executable, *(["-m", "gpu_emulator"] if emulator else [])]


def environment(**extra):
    """For a new process that imports gputree from this checkout."""
    path = [ROOT, ROOT / "tests", *filter(None, [os.environ.get("PYTHONPATH")])]
    path = os.pathsep.join(map(str, path))
    return {**os.environ, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", **extra}


def commit():
    try:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.PIPE).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _processor():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def merge(path, content, replace=False):
    """Adds records to a file. Earlier ones stay, unless they are from another machine or scale.

    With `replace`, neither do those of a table that has new ones.
    """
    earlier = json.loads(path.read_text()) if path.exists() else {}
    comparable = all(earlier.get(key) == content[key] for key in ("machine", "scale", "emulated"))
    replaced = {record["table"] for record in content["records"] if replace}
    kept = [r for r in earlier["records"] if r["table"] not in replaced] if comparable else []
    records = kept + content["records"]
    latest = {(record["table"], record["job"], record["library"]): record for record in records}
    merged = {**content, "records": list(latest.values())}
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(merged, indent=1, default=float) + "\n")
    draft.replace(path)
    return merged


class ResultFile:
    """Written after every record, so a run that is cut short keeps what it has."""

    def __init__(self, folder, device, scale, revision):
        machine = {"cpu": _processor(), "threads": joblib.cpu_count()}
        versions = {"python": platform.python_version()} | {
            found.name: found.version
            for found in metadata.distributions()
            if re.fullmatch(_PACKAGES, (found.name or "").lower().replace("_", "-"))
        }
        if device == "gpu":
            from cupy.cuda import runtime

            machine["gpu"] = runtime.getDeviceProperties(0)["name"].decode()
            versions["cuda driver"] = str(runtime.driverGetVersion())
            versions["cuda runtime"] = str(runtime.runtimeGetVersion())
        setup = {"machine": machine, "scale": scale, "emulated": emulated()}
        suffix = "-emulated" if emulated() else "" if scale == 1 else "-rehearsal"
        self.path, self.revision = Path(folder, f"{device}{suffix}.json"), revision or commit()
        self.content = {**setup, "versions": dict(sorted(versions.items())), "records": []}
        self._lock = threading.Lock()

    def add(self, table, job, library, **figures):
        record = {"table": table, "job": job, "library": library, **figures}
        record["commit"] = self.revision
        self._merge([record])

    def _merge(self, records):
        with self._lock:
            self.content = merge(self.path, {**self.content, "records": records})

    def expect_checks(self, parts, asked):
        """A part is "not run" until it starts. One not asked for keeps its earlier record."""
        self._merge([])
        known = {record["job"] for record in self.content["records"] if record["table"] == "checks"}
        for part in parts:
            if part in asked or part not in known:
                self._add_check(part, outcome="not run")

    def run_check(self, part, work):
        """A part is "cut short" until it ends, so a run that is killed leaves the truth."""
        self._add_check(part, outcome="cut short")
        figures = work()
        self._add_check(part, **figures)
        return figures["outcome"]

    def _add_check(self, part, **figures):
        self.add("checks", part, "gputree-cuda", **figures)
