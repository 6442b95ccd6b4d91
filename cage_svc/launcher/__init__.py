"""The launcher: the one process that forks cages. It has one thread, and never imports gRPC."""
