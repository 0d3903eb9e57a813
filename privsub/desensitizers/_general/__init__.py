"""GeneralDesensitizer, which hides a label for tasks that are not yet known.

With no utility label to go by, it keeps the structure that all private classes share, which
``barycentre`` finds. The ``estimator`` picks one of three fits, and ``maps`` applies the result:

- ``streams`` gives a few fixed points, where each person sends many rows.
- ``embeddings`` moves each row a little, within its own space.
- ``network`` trains a small encoder, by ``training``.
"""
