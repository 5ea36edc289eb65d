"""Growth on a table that does not fit: the GPU, the memory, or the machine.

The table is cut into *shards*, runs of rows that a *pool* keeps and works on: this process, with a
temporary folder, or a Dask cluster.

1. `table` reads the shards, and `binning` bins them to the cuts of the usual sample.
2. While a node is too large for one task it is *spread*: `spread` asks each shard about its own
   rows, and `frontier` decides from the sums.
3. `loads` then gathers the rows of some nodes, and the usual builder grows those to their leaves.
"""
