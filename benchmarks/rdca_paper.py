"""Tables 1 to 4 of the RDCA paper, under its protocol and under the strict one.

python -m benchmarks.rdca_paper [--source FOLDER] [--repeats 5] [--strict]
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import recall_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from benchmarks import _strict, _tasks
from privsub import RDCA, RDCADesensitizer, datasets

RIDGES = (0.1, 10, 1000)

# The paper's (before, after) accuracies for the utility label and for the private label.
PAPER = {
    "har": ((97.62, 92.48), (69.67, 7.02)),
    "pose": ((83.30, 83.25), (86.00, 50.47)),
    "sunglasses": ((86.00, 85.97), (83.30, 25.00)),
}
# Its accuracy on digits 0 to 9: before, after as a utility digit, and after as a private digit.
PAPER_DIGITS = (
    (95.61, 84.10, 86.30, 76.70, 83.14, 90.16, 82.40, 85.24, 83.50, 88.30),
    (92.86, 73.71, 80.80, 72.50, 75.33, 75.20, 80.20, 81.70, 82.90, 64.90),
    (0.01, 0.01, 0.00, 0.02, 0.01, 0.00, 0.00, 0.00, 0.00, 0.00),
)
# The same for "the rest", when it stands beside digits 0 to 4 and beside digits 5 to 9.
PAPER_REST = ((94.67, 68.90), (92.46, 86.50), (100.00, 99.86))


class Gram(TransformerMixin, BaseEstimator):
    """The kernel against the training rows, through BLAS. ``width=0`` is the linear kernel."""

    def __init__(self, width=0):
        self.width = width

    def fit(self, X, y=None):
        self.rows_, self.variance_ = X, X.var(axis=0).sum()
        return self

    def transform(self, X):
        if self.width:
            return rbf_kernel(X, self.rows_, gamma=self.width / self.variance_)
        return X @ self.rows_.T / self.variance_


def tuned_svm(Z, label, widths=(0, 0.25, 1)):
    svm = Pipeline([("gram", Gram()), ("svm", SVC(kernel="precomputed"))])
    grid = {"gram__width": widths, "svm__C": (3, 30) if len(Z) > 2000 else (1, 10, 100)}
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    return GridSearchCV(svm, grid, cv=folds).fit(Z, label)


def paper_protocol(X, y, private, train, test):
    """Everything is fitted and tuned on ``train``. Returns each model's guesses on ``test``."""

    def guess(Z, label, **options):
        search = tuned_svm(Z[train], label[train], **options)
        return search.best_score_, search.predict(Z[test])

    def best_over_ridges(transformer, label, **fit):
        features = (transformer(ridge=r).fit(X[train], label[train], **fit) for r in RIDGES)
        found = [(*guess(Z, label), Z) for Z in (model.transform(X) for model in features)]
        return max(found, key=lambda result: result[0])[1:]

    def before(label):
        # RDCA separates its own fitting rows, so cross-validating on them cannot choose its ridge.
        return guess(RDCA(ridge=10).fit(X[train], label[train]).transform(X), label)[1]

    after, Z = best_over_ridges(RDCADesensitizer, y, sensitive_features=private[train])
    return {
        "utility before": before(y),
        "utility after": after,
        "private before": before(private),
        "linear": guess(Z, private, widths=(0,))[1],
        "rbf": guess(Z, private, widths=(0.25, 1))[1],
    }


def strict_protocol(X, y, private, seed):
    fit, train, test = _strict.split(y, private, seed)
    Z = RDCADesensitizer(ridge=10).fit(X[fit], sensitive_features=private[fit]).transform(X)
    leakage = _strict.leakage(Z, X, private, train, test, known=fit, seed=seed)
    return 100 * _strict.utility(Z, y, train, test), 100 * leakage


def run(task, X, y, private, repeats):
    """Recall by class under the paper's protocol, and its accuracies."""
    recalls, accuracies = {}, {}
    for seed in range(repeats):
        if task == "har":  # 7 test rows for each person and activity
            shuffled = pd.DataFrame({"y": y, "private": private}).sample(frac=1, random_state=seed)
            held = shuffled.groupby(["y", "private"]).cumcount().sort_index().to_numpy() < 7
            train, test = np.flatnonzero(~held), np.flatnonzero(held)
        else:
            train, test = _strict.split(y, private, seed, shares=(4, 1))
        for name, guess in paper_protocol(X, y, private, train, test).items():
            truth = (y if name.startswith("utility") else private)[test]
            recalls.setdefault(name, []).append(100 * recall_score(truth, guess, average=None))
            accuracies.setdefault(name, []).append(100 * np.mean(truth == guess))
    return [{name: np.mean(v, axis=0) for name, v in d.items()} for d in (recalls, accuracies)]


def change(before, after):
    return f"{before:.2f} → {after:.2f}"


def tables_1_and_2(source, repeats):
    rows = []
    for task, (utility, hidden) in PAPER.items():
        X, y, private = _tasks.load(task, source)
        _, ours = run(task, X, y, private, 1 if task == "har" else 2 * repeats)
        name, other = _tasks.TASKS[task].split(" / ")
        chance = [f"{100 / len(np.unique(label)):.2f}" for label in (y, private)]
        kept = change(ours["utility before"], ours["utility after"])
        lost = change(ours["private before"], ours["linear"])
        rows.append([f"{name} (utility)", chance[0], change(*utility), kept, ""])
        rows.append([f"{other} (private)", chance[1], change(*hidden), lost, f"{ours['rbf']:.2f}"])
    header = ["label", "chance", "paper", "ours, its protocol", "RBF attacker"]
    _tasks.print_table(header, rows)


def tables_3_and_4(source, repeats):
    X, digit = (bunch := datasets.fetch_semeion(source)).data, bunch.digits
    drops = []
    for half in (0, 1):
        useful = digit // 5 == half
        y, private = np.where(useful, digit, 10), np.where(useful, 10, digit)
        ours, _ = run("semeion", X, y, private, repeats)
        rows = []
        for role, own, after, column in (
            ("utility", half, "utility after", 1),
            ("private", 1 - half, "linear", 2),
        ):
            for position, name in enumerate([*range(5 * own, 5 * own + 5), "the rest"]):
                table, index = (PAPER_REST, own) if position == 5 else (PAPER_DIGITS, name)
                paper = change(table[0][index], table[column][index])
                pair = ours[f"{role} before"][position], ours[after][position]
                rbf = f"{ours['rbf'][position]:.2f}" if role == "private" else ""
                rows.append([f"{name} ({role})", paper, change(*pair), rbf])
        drops += list((ours["utility before"] - ours["utility after"])[:5])
        _tasks.print_table(["digit", "paper", "ours, its protocol", "RBF attacker"], rows)
    print(f"Mean drop over the ten utility digits: {np.mean(drops):.2f} points")


def strict_table(source):
    tasks = {_tasks.TASKS[task]: _tasks.load(task, source) for task in PAPER}
    X, digit = (bunch := datasets.fetch_semeion(source)).data, bunch.digits
    for name, useful in (("0-4 / 5-9", digit < 5), ("5-9 / 0-4", digit >= 5)):
        tasks[f"Semeion: {name}"] = X, np.where(useful, digit, 10), np.where(useful, 10, digit)
    rows = []
    for name, (X, y, private) in tasks.items():
        found = [strict_protocol(X, y, private, seed) for seed in range(1 if len(X) > 2000 else 3)]
        figures = (100 / len(np.unique(private)), *np.mean(found, axis=0))
        rows.append([name, *map("{:.1f}".format, figures)])
    _tasks.print_table(["utility / private", "chance of the latter", "utility", "leakage"], rows)


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="random splits of Semeion")
    parser.add_argument("--strict", action="store_true", help="the strict protocol alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    strict_table(options.source)
    if not options.strict:
        tables_1_and_2(options.source, options.repeats)
        tables_3_and_4(options.source, options.repeats)


if __name__ == "__main__":
    main()
