"""What rows add to a node's channels, and what a leaf keeps: classes, means or medians."""
