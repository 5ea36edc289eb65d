"""Every threshold of a large node: sort its raw values, and scan them a table's worth at a time.

Each row gets a cell of its own. The missing cell holds all that lies to the left of the page.
"""

import numpy as np

from gputree.kernels import tables, team
from gputree.kernels.job import MISSING, Job, Node, Work
from gputree.kernels.portable import from_ordered, midpoint, portable_call
from gputree.kernels.scan import BARRED, NO_SCORE, scan

PAGE = MISSING


@portable_call
def search_sorted(job: Job, node: Node, work: Work, feature: int) -> tuple[float, float, int, bool]:
    """The best score, its threshold and missing side, and whether any value is missing."""
    keys, entries = tables.sort_entries(job, node, work, feature)
    known = 0
    for i in range(team.lane(), node.n, team.lanes()):
        known += keys[i] != tables.NO_VALUE
    known = team.total(known)
    best, last, best_side = NO_SCORE, 0, 0
    if keys[0] == keys[node.n - 1]:
        return best, np.nan, 0, False
    for side in range(2 if known < node.n else 1):
        passed, passed_stop = known, node.n if side else known
        for first in range(0, known, PAGE):
            count = min(PAGE, known - first)
            for j in range(team.lane(), count + passed_stop - passed, team.lanes()):
                i = first + j if j < count else passed + j - count
                tables.deposit(job, node, entries[i], work.table, j if j < count else MISSING)
                if j < count:
                    work.cells[j] = j + (BARRED if i + 1 < known and keys[i] == keys[i + 1] else 0)
            if team.lane() == 0:
                work.cells[count] = MISSING
            team.sync()
            score, position = scan(job, node, work, work.table, work.cells, count, True)
            if score > best:
                best, last, best_side = score, first + position, side
            passed, passed_stop = first, first + count
            tables.clear(job, node, work, work.table, count + (passed_stop == known))
    threshold = np.inf
    if last + 1 < known:
        threshold = midpoint(from_ordered(keys[last]), from_ordered(keys[last + 1]))
    return best, threshold, best_side, known < node.n
