"""The charts of speed: our time beside the fastest peer's, for each job."""

import textwrap

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.tables import NAMES, by_job, duration, ours_and_rival, speed_up

OURS, THEIRS = "#1f6fb5", "#b4b9c0"


def draw(content, table, path):
    """Each job's bars are shares of its slower time, since the jobs differ a millionfold."""
    pairs = {job: ours_and_rival(records) for job, records in by_job(content, table).items()}
    pairs = {job: pair for job, pair in pairs.items() if all(pair)}
    if not pairs:
        return
    figure = Figure(figsize=(9, 0.9 + 0.42 * len(pairs)), layout="constrained")
    axes = figure.subplots()
    for place, (ours, rival) in enumerate(pairs.values()):
        longest = max(ours["seconds"], rival["seconds"])
        ratio = f"  ({speed_up(ours, rival)})"
        for record, shift, colour, note in [(ours, -0.2, OURS, ratio), (rival, 0.2, THEIRS, "")]:
            bars = axes.barh(place + shift, record["seconds"] / longest, 0.38, color=colour)
            name = NAMES.get(record["library"], record["library"])
            label = f"{name} {duration(record['seconds'])}{note}"
            axes.bar_label(bars, [label], padding=4, fontsize=8)
    axes.set_yticks(range(len(pairs)), [textwrap.fill(job, 46) for job in pairs], fontsize=8)
    axes.set(xlim=(0, 1.45), xticks=[], ylim=(len(pairs) - 0.5, -0.6))
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    machine = content["machine"]
    hardware = machine.get("gpu") or f"{machine['threads']} threads of an {machine['cpu']}"
    figure.suptitle(f"Time beside the fastest peer (shorter is better)\n{hardware}", fontsize=11)
    with rc_context({"svg.hashsalt": table, "svg.fonttype": "none"}):  # same results, same file
        figure.savefig(path, metadata={"Date": None})
