"""Plumbing that knows nothing of privacy: errors, files, memory and progress."""
