"""Rounding any desensitizer's output to a few cells, whose leakage can be bounded."""
