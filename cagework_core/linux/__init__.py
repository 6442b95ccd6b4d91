"""Thin wrappers over the kernel, under its own names. All of cagework's ctypes is here."""
