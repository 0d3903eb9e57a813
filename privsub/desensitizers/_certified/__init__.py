"""CertifiedDesensitizer, which releases one of a few values and proves a bound on their leakage.

The values are called cells. With few cells, the best possible attacker is a small table, whose
score on held-out rows bounds that of every attacker (``evaluation/_bound.py``). Read in this order:

- ``fitting`` is the whole way, and ``split`` holds out the rows for the proof.
- Without a limit, ``rounding`` cuts the output of the ``wrapped`` model into cells.
- With one, ``scores`` predicts both labels, ``rules`` makes candidates from those predictions, and
  ``search`` takes the most useful that is proved. ``reader`` gives a new row its predictions.
"""
