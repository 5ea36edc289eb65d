"""Growing trees: the level-wise builder and what feeds it."""
