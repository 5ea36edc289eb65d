"""How a node reads a feature: its bins, its raw values, and histograms of either."""
