"""Ways to split on one feature. Each takes a node and a feature, and gives its best candidate."""
