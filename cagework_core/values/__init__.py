"""Plain immutable values. Each has a message of the same name and fields in the protos."""
