"""gRPC plumbing: serving, calling, and translating values and errors."""
