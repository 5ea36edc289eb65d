"""The arrays that one thread grows trees in."""

import numpy as np

from gputree.kernels import fixed_point, summary
from gputree.kernels.cpu import grow
from gputree.kernels.cpu.histogram import TILE, Scratch
from gputree.kernels.job import CELLS, SMALL, Job, Work

TABLE_BYTES = 256 << 10  # of the tables filled in one pass; they should fit the second-level cache
STORED_BYTES = 16 << 20  # of histograms that a thread keeps for subtraction
SUBTRACT_ROWS = 1024  # for each channel


def allocate(job: Job, rows: int, levels: int, cancelled: np.ndarray) -> tuple[Work, grow.Room]:
    """For nodes of up to so many rows, and subtrees of up to so many levels."""
    group = min(job.max_features, max(1, TABLE_BYTES // (8 * CELLS * job.n_channels)))
    subtract_rows, frame = SUBTRACT_ROWS * job.n_channels, fixed_point.frame_size(job)
    histogram = job.n_features * CELLS * job.n_channels
    subtracts = job.max_features == job.n_features and not job.sort_always and rows > subtract_rows
    n_stored = min(32, STORED_BYTES // (8 * histogram)) if subtracts else 0
    own = Scratch(
        cancelled=cancelled,
        group=group,
        features=np.empty(group, np.int64),
        places=np.empty(TILE, np.int64),
        channels=np.empty(TILE * job.n_shares, np.int64),
        amounts=np.empty(TILE * job.n_shares, np.int64),
        small_codes=np.empty(group * SMALL, np.uint8),
        small_values=np.zeros(SMALL),
        stored=np.empty(n_stored * histogram, np.int64),
        in_use=np.empty(1, np.int64),
        sorting=np.empty(4 * rows * job.bins.any_coarse, np.int64),
    )
    work = Work(
        table=np.zeros(group * CELLS * job.n_channels, np.int64),
        seen=np.zeros(group * CELLS, np.uint8),
        cells=np.empty(CELLS, np.int32),
        arranged=np.empty(CELLS, np.int32),
        keys=np.empty(CELLS),
        rows=np.empty(CELLS, np.int32),
        present=np.empty(job.n_channels, np.int32),
        factors=np.empty(job.n_channels),
        carry=np.empty(job.n_channels, np.int64),
        own=own,
    )
    room = grow.Room(
        spare=np.empty(rows + 1, np.int64),
        pending=np.empty((levels + 2, grow.PENDING_FIELDS), np.int64),
        ranges=np.empty(frame, np.int64),
        frame=np.empty(frame),
        sums=np.empty(summary.sums_size(job), np.int64),
        n_stored=n_stored,
        stored_frames=np.empty(n_stored * frame),
        subtract_rows=subtract_rows,
    )
    return work, room
