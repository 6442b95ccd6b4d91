"""Sets the cage: the seccomp compiler, Landlock, the view and the launcher."""
