"""The demonstration, which needs no download and no extra."""

import argparse
import textwrap

import pandas as pd
from sklearn.datasets import load_digits

from privsub import CertifiedDesensitizer, RDCADesensitizer, UtilityDesensitizer, audit


def demo(options: argparse.Namespace) -> int:
    """Desensitize scikit-learn's digits in three ways, and attack each."""
    X, digit = load_digits(return_X_y=True)
    pair, odd = pd.Series(digit // 2, name="pair"), pd.Series(digit % 2, name="odd")
    _say(
        f"The task: from {len(X):,} handwritten digits, release features that still tell which "
        "pair a digit is in (0-1, 2-3 and so on), but not whether it is odd. Leakage is how often "
        "the best attacker can tell, and a blind guess scores 50%."
    )
    models = (RDCADesensitizer(), CertifiedDesensitizer(), UtilityDesensitizer())
    reports = [audit(model, X, pair, sensitive_features=odd) for model in models]
    print(f"{'':26}{'utility':>8}{'leakage':>9}  outcome")
    print(f"{'raw pixels':26}{reports[0].utility_before:8.1%}{reports[0].leakage_before:9.1%}")
    for model, report in zip(models, reports, strict=True):
        print(f"{model!r:26}{report.utility:8.1%}{report.leakage:9.1%}  {report.outcome}")
    print()
    bound = (reports[1].certificate or {})["bound"]
    _say(
        "RDCA stops linear attackers only. The certificate proves that no attacker who sees one "
        f"row gets above {bound:.1%}. The audit behind the last row follows."
    )
    print(reports[-1])
    return 0


def _say(paragraph: str) -> None:
    print(textwrap.fill(paragraph, 88), end="\n\n", flush=True)
