"""Measuring what leaks. Nothing here imports a concrete desensitizer."""
