"""Repairing a table in place.

``cells``, ``spelling`` and ``frames`` turn columns into numbers and back. ``planning`` learns a
chain of steps, from ``levels``, ``links``, ``habits``, ``dependence`` and ``network``. ``repair``
walks that chain with ``coupling``'s moves and ``secret``'s draws.
"""
