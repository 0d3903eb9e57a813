"""The demonstration, which needs no download and no extra."""

import argparse
import textwrap

import pandas as pd
from sklearn.datasets import load_digits

from privsub import RDCADesensitizer, UtilityDesensitizer, audit
from privsub.datasets import split_label

_ATTACKS = ("linear", "svm", "knn")


def demo(options: argparse.Namespace) -> int:
    """Desensitize scikit-learn's digits in two ways, and attack both."""
    X, digit = load_digits(return_X_y=True)
    utility, private = split_label(pd.Series(digit), private_classes=range(5, 10))
    utility, private = utility.rename("digits 0-4"), private.rename("digits 5-9")
    _say(
        f"The task: from {len(X):,} handwritten digits, release features that still tell the "
        "digits 0-4 apart (utility) but not the digits 5-9 (the private label). Leakage is how "
        "often the best attacker names the private class, so lower is better."
    )
    rdca, kept = (
        audit(model, X, utility, sensitive_features=private, attack=_ATTACKS)
        for model in (RDCADesensitizer(), UtilityDesensitizer())
    )
    print(f"{'':22}{'utility':>9}{'leakage':>9}")
    for name, useful, leakage in (
        ("raw pixels", rdca.utility_before, rdca.leakage_before),
        ("RDCADesensitizer", rdca.utility, rdca.leakage),
        ("UtilityDesensitizer", kept.utility, kept.leakage),
    ):
        print(f"{name:22}{useful:9.1%}{leakage:9.1%}")
    print()
    _say(
        f"A blind guess scores {kept.chance:.1%}, and the utility label alone gives away "
        f"{kept.label_leakage:.1%}, since it shows which rows are some digit from 5 to 9. RDCA "
        "stops linear attackers only. The audit behind the last row follows."
    )
    print(kept)
    return 0


def _say(paragraph: str) -> None:
    print(textwrap.fill(paragraph, 88), end="\n\n", flush=True)
