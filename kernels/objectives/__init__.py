"""What rows add to a node's channels, and what a leaf keeps of them: for classes or for means."""
