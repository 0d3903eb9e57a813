"""The demonstration, which needs no download and no extra."""

import argparse
import textwrap

import pandas as pd
from sklearn.datasets import load_digits

from privsub import CertifiedDesensitizer, RDCADesensitizer, UtilityDesensitizer, audit, compare


def demo(options: argparse.Namespace) -> int:
    """Compare three desensitizers on scikit-learn's digits, and audit one."""
    X, digit = load_digits(return_X_y=True)
    pair, odd = pd.Series(digit // 2, name="pair"), pd.Series(digit % 2, name="odd")
    _say(
        f"The task: from {len(X):,} handwritten digits, release features that still tell which "
        "pair a digit is in (0-1, 2-3 and so on), but not whether it is odd. Leakage is how often "
        "the best attacker can tell, and a blind guess scores 50%."
    )
    models = [RDCADesensitizer(), CertifiedDesensitizer(), UtilityDesensitizer()]
    frame = compare(X, pair, sensitive_features=odd, candidates=models)
    table = frame[["utility", "leakage"]].rename_axis(None)
    print(table.to_string(float_format="{:.1%}".format), end="\n\n")
    _say("RDCA stops linear attackers only. Here is the full audit of the last row.")
    print(audit(models[-1], X, pair, sensitive_features=odd))
    return 0


def _say(paragraph: str) -> None:
    print(textwrap.fill(paragraph, 88), end="\n\n", flush=True)
