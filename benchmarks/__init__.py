"""Timings and held-out scores beside the peers. docs/development.md says how to run them."""
