"""The floor: plain values, errors, Linux bindings and gRPC plumbing. It imports nothing else of cagework."""

__version__ = "0.4.0"
