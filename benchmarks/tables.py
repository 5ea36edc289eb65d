"""Markdown tables of a result file's records."""

from collections import defaultdict

import numpy as np
from scipy.stats import sem

NAMES = {"intelex": "scikit-learn-intelex", "lightgbm": "LightGBM", "xgboost": "XGBoost"}
NAMES |= {"xgboost-cuda": "XGBoost (CUDA)", "ydf": "YDF", "gputree-cuda": "gputree (CUDA)"}


def by_job(content, table):
    """{job: {library: record}}, in the order of the first run."""
    jobs = defaultdict(dict)
    for record in content["records"]:
        if record["table"] == table:
            jobs[record["job"]][record["library"]] = record
    return jobs


def ours_and_rival(records):
    """Our record and the fastest of the others. Either may be None."""
    ours = records.get("gputree-cuda") or records.get("gputree")
    others = (record for record in records.values() if record is not ours)
    return ours, min(others, key=lambda record: record["seconds"], default=None)


def duration(seconds):
    size, unit = next((p for p in [(1, "s"), (1e-3, "ms")] if seconds >= p[0]), (1e-6, "µs"))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def speed_up(ours, rival):
    ratio = rival["seconds"] / ours["seconds"]
    return f"{ratio:,.{int(ratio < 100)}f}x"


def _markdown(rows):
    """From dicts; a column that no row fills is left out."""
    names = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in names if any(row.get(name) for row in rows)]
    lines = [names, ["---"] * len(names), *([row.get(n) or "" for n in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _timed(record):
    covered = f", {record['coverage']:.1%} covered" if "coverage" in record else ""
    score = f" ({record['score']:.3f}{covered})" if "score" in record else ""
    return duration(record["seconds"]) + score


def _memory(record):
    used = record.get("device_bytes", record.get("host_bytes"))
    if used is None or "table_bytes" not in record:
        return ""
    share = f" ({used / record['table_bytes']:.2f} tables)" if record["table_bytes"] > 1e7 else ""
    return f"{used / 1e6:,.0f} MB{share}"


def _serial_share(record, threads):
    """Amdahl's serial share of the work, from how many cores were busy on average."""
    if threads < 2 or "host_bytes" not in record:
        return ""
    return f"{min(1, max(0, (threads / record['busy_cores'] - 1) / (threads - 1))):.0%}"


def timings(content, table):
    jobs, rows = by_job(content, table), []
    libraries = dict.fromkeys(library for records in jobs.values() for library in records)
    libraries = sorted(libraries, key=lambda name: (name != "gputree-cuda", name != "gputree"))
    for job, records in jobs.items():
        ours, rival = ours_and_rival(records)
        if ours is None:
            continue
        row = {"work": job}
        row |= {NAMES.get(n, n): _timed(records[n]) if n in records else "" for n in libraries}
        row["speed-up"] = rival and speed_up(ours, rival)
        row["target"] = ours.get("target")
        row["peak device memory" if "device_bytes" in ours else "extra memory"] = _memory(ours)
        row["serial share"] = _serial_share(ours, content["machine"]["threads"])
        sized = (
            f"{r['file_bytes'] / 1e6:.0f} MB" for r in (ours, rival) if r and "file_bytes" in r
        )
        row["file sizes"] = " against ".join(sized)
        row["kernels compiled"] = str(ours.get("kernels_compiled", ""))
        rows.append(row)
    return _markdown(rows)


def time_and_memory(content, table):
    rows = []
    for job, records in by_job(content, table).items():
        ours, rival = ours_and_rival(records)
        if ours:
            row = {"work": job}
            for record in filter(None, (ours, rival)):
                used = f", {record['host_bytes'] / 1e6:,.0f} MB" if "host_bytes" in record else ""
                row[record["library"]] = _timed(record) + used
            rows.append(row | {"speed-up": rival and speed_up(ours, rival)})
    return _markdown(rows)


def relative(content, table):
    """Ways to do one job, each against the first."""
    rows = []
    for job, records in by_job(content, table).items():
        first = next(iter(records.values()))["seconds"]
        for way, record in records.items():
            ratio = f"{record['seconds'] / first:.2f}"
            rows.append({"work": job, "way": way, "time": _timed(record), "of the first": ratio})
            for name, figure in (("extra memory", "host_bytes"), ("model", "model_bytes")):
                rows[-1][name] = figure in record and f"{record[figure] / 1e6:,.0f} MB"
    return _markdown(rows)


def scores(content, table):
    rows = []
    for job, records in by_job(content, table).items():
        if theirs := records.get("scikit-learn"):
            row = {"table and model": job, "splits": str(len(theirs["scores"]))}
            row["scikit-learn"] = f"{theirs['score']:.4f}"
            for library, name in [("gputree", "same array"), ("gputree-frame", "frame as read")]:
                ours = records.get(library, {}).get("score")
                cell = ours is not None and f"{ours:.4f} ({ours - theirs['score']:+.4f})"
                row[f"gputree, {name}"] = cell
            rows.append(row)
    return _markdown(rows)


def noise(content, table):
    """What a column of random text does to each score."""
    plain, rows = by_job(content, "accuracy"), []
    for job, records in by_job(content, table).items():
        rows.append({"table and model": job})
        for library in sorted(records.keys() & plain[job].keys()):
            before, after = plain[job][library], records[library]
            error = sem(np.subtract(after["scores"], before["scores"]))
            change = f"{after['score'] - before['score']:+.4f} ± {error:.4f}"
            rows[-1][library.removesuffix("-frame")] = f"{after['score']:.4f} ({change})"
    return _markdown(rows)


STAGES = {
    "upload": ["upload"],
    "binning": ["gather", "choose_cuts", "quantize", "to_floats", "look_for_roughness"],
    "bootstrap": ["draw", "plant", "enqueue_roots"],
    "node sums": [
        *("clear", "measure", "choose_frames", "choose_scalings", "add_up", "record"),
        *("write_keys", "stage_records", "find_medians", "take_in"),
    ],
    "histograms": ["count", "subtract", "measure_fine", "count_fine"],
    "search": [
        *("find_splits", "list_features", "read_values", "arrange"),
        *("scan_pieces", "descend_pieces", "choose_among_pieces"),
    ],
    "partition": ["move", "branch", "list_leaves"],
    "download": ["add_sizes", "place", "download"],
    "host": ["host"],
}


def stages(content, table):
    """Milliseconds in each stage of the fits that were timed so."""
    rows = []
    for record in content["records"]:
        if seconds := record.get("stages"):
            rows.append({"work": record["job"]})
            for stage, names in STAGES.items():
                rows[-1][stage] = f"{1000 * sum(seconds.get(name, 0) for name in names):.0f}"
    return _markdown(rows)


def checks(content, table):
    records = [record for record in content["records"] if record["table"] == table]
    columns = ("outcome", "summary", "commit")
    return _markdown([{"check": r["job"]} | {c: r.get(c) for c in columns} for r in records])


def machine(content, table):
    hardware = content["machine"]
    gpu = f"{hardware['gpu']}; " if "gpu" in hardware else ""
    versions = ", ".join(f"{name} {version}" for name, version in content["versions"].items())
    commits = ", ".join(sorted({record["commit"] for record in content["records"]}))
    return (
        f"- Hardware: {gpu}{hardware['cpu']}, {hardware['threads']} threads\n"
        f"- Versions: {versions}\n- Commit: {commits}"
    )


def render(content, table):
    layouts = {
        "accuracy": scores,
        "kinds": scores,
        "noise": noise,
        "checks": checks,
        "machine": machine,
    }
    layouts |= {"cli": relative, "dask": relative, "large": relative, "wide_csv": relative}
    layouts |= {"serving": relative, "shapes": time_and_memory, "sparse": time_and_memory}
    layouts |= {"threads": relative}
    if table == "stages":
        return stages(content, table)
    if table != "machine" and not by_job(content, table):
        return None
    return layouts.get(table, timings)(content, table)
