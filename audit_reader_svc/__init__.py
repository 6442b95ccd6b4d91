"""Turns the kernel's audit records into the evidence of one run. It knows no policy and judges nothing."""
