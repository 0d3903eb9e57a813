"""The scorer and the audit, beside the attack that a user would write by hand.

    python -m benchmarks.measuring_speed [--source FOLDER] [--growth]

The hand-written attack is three folds of an untuned RBF SVM and of gradient boosting. Times are
CPU seconds, so that other work on the machine disturbs them little.
"""

import time
import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from benchmarks import _tasks
from benchmarks._timing import peak_megabytes
from privsub import NoDesensitizer, PrivacyAttackScorer, audit

N_ROWS = 3000


def timed(function):
    """The time, and the result."""
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def by_hand(Z, private):
    models = (SVC(), HistGradientBoostingClassifier(random_state=0))
    scores = (cross_val_score(m, Z, private, cv=3, scoring="balanced_accuracy") for m in models)
    return max(score.mean() for score in scores)


def compare(name, Z, y, private):
    scorer = PrivacyAttackScorer(metric="neg_balanced_accuracy")
    identity = NoDesensitizer().fit(Z)
    # Taking turns, so that both meet the same changes in the machine's speed.
    turns = [
        (
            timed(lambda: by_hand(Z, private)),
            timed(lambda: scorer(identity, Z, sensitive_features=private)),
        )
        for _ in range(3)
    ]
    (hand, found), (scoring, score) = (min(times) for times in zip(*turns, strict=True))
    auditing, report = timed(lambda: audit(NoDesensitizer(), Z, y, sensitive_features=private))
    return [
        name,
        f"{hand:.2f} s, {found:.1%}",
        f"{scoring / hand:.1f} times, {-score:.1%}",
        f"{auditing / hand:.1f} times, {report.leakage:.1%}",
    ]


def growth():
    """An audit of noise, which no attack can settle early."""
    rows = []
    for n_rows in (10_000, 40_000):
        rng = np.random.default_rng(0)
        X, private = rng.normal(size=(n_rows, 14)), rng.integers(2, size=n_rows)

        def run(X=X, private=private):
            audit(None, X, None, sensitive_features=private)

        seconds, megabytes = timed(lambda run=run: peak_megabytes(run))
        rows.append([f"{n_rows:,}", f"{seconds:.0f}", f"{megabytes:.0f}"])
    _tasks.print_table(["rows", "seconds", "MB"], rows)


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--growth", action="store_true", help="also time more and more rows")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y, private = _tasks.load("adult", options.source)
    model = HistGradientBoostingClassifier(random_state=0).fit(X[N_ROWS:], y[N_ROWS:])
    X, y, private = X[:N_ROWS], y[:N_ROWS], private[:N_ROWS]
    rows = [
        compare("Adult, 3,000 rows", X, y, private),
        compare("one column of scores", model.predict_proba(X)[:, 1:], y, private),
    ]
    _tasks.print_table(["time, leakage", "by hand", "default scorer", "default audit"], rows)
    if options.growth:
        growth()


if __name__ == "__main__":
    main()
