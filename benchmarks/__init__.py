"""Benchmarks: each figure is a ratio to a peer or a floor, measured side by side in one run."""
