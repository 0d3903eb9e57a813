"""TableDesensitizer, which repairs a readable table in place.

Each row is dealt a private label at random, and is changed as little as it takes to look like a
row with that label. The result is then independent of the true label. Read in this order:

- ``columns`` and ``levels`` turn cells into discrete variables, and back.
- ``chain`` is the model of those variables. ``planning`` and ``learning`` fit it, and ``links``
  finds the columns that must move together.
- ``repair`` moves each row, with the random draws of ``secret``.
- ``labels`` reads what is passed beside the table, and ``fidelity`` measures the damage.
"""
