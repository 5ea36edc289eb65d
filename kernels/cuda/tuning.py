"""Every size that tunes the GPU's speed. None of them shapes a tree."""

import dataclasses


@dataclasses.dataclass
class Tuning:
    tile_rows: int = 1024  # that one warp sums or partitions; at most 32 for each lane
    large_rows: int = 512  # a larger node has its histogram built by whole blocks and stored,
    stored_bytes_per_row: int = 8  # unless that histogram would outweigh this,
    spare_bytes_per_row: int = 64  # or this, in a forest with memory to spare
    span_rows: int = 8192  # that one such block counts
    count_threads: int = 512
    count_bytes: int = 32 << 10  # of shared memory for that block
    search_warps: int = 32  # that each multiprocessor is given; each is a block
    pair_registers: int = 128  # for each thread of those warps; see `profiles`
    class_registers: int = 168
    general_registers: int = 255
    search_tasks: int = 1 << 16  # with fewer nodes than this, several warps divide one's slots
    pass_bytes: int = 4 << 10  # of the histograms that a warp fills in one pass; at least one
    shared_histogram_bytes: int = 24 << 10  # a larger one lives in global memory
    long_rows: int = 4096  # a warp alone never reads a longer node's rows; see `long_nodes`
    sorted_values: int = 1 << 16  # of shorter nodes, in one launch, for each searching warp
    room_bytes: int = 32 << 20  # that a batch takes at once, for nodes and again for histograms
    batch_entries: int = 1 << 29
    copy_bytes: int = 4 << 20  # that a host thread moves through pinned memory at a time
    copy_threads: int = 6


TUNING = Tuning()
