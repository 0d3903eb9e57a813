"""Measuring what a release leaks.

An audit has five steps, which ``_audit._run`` calls in turn:

1. ``_split`` and ``_sample`` choose the rows that fit, those that train attackers, and test rows.
2. ``_release`` makes what a recipient would get.
3. ``_attack`` trains the attackers, and ``_assessment`` runs each of ``_checks`` on their guesses.
4. ``_judge`` decides whether the release may go, and ``_power`` whether the rows were enough.
5. ``_report`` writes that down, in the words of ``_wording`` and ``_advice``.

``_scorer`` runs the first three on one fold of a search, by ``_cross_fitting``. ``_proxies`` names
the columns that leak. ``_certify`` needs no attacker, and ``_bound`` is its proof.
"""
