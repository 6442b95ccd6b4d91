"""Cages for workers, which see the host's own files: `confine`, `exec` and `Spawn`."""
