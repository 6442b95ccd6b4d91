"""Turns evidence into a verdict, findings and reports."""
