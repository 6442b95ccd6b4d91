"""Decides which cage: policy text, profiles, closures, and who owns a file."""
