"""Runs that were saved, as `--evidence` files or hammerd lines, and judging them again."""
