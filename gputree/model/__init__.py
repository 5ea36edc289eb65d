"""A fitted model: host arrays for all its trees, and what is computed from them."""
