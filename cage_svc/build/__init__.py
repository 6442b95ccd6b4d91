"""A build in its cage: the view, the canary, and the output."""
