"""UtilityDesensitizer: its fit beside scikit-learn's nearest model, and with few private labels.

python -m benchmarks.utility [--source FOLDER] [--only speed labels]
"""

import warnings

import numpy as np
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from benchmarks import _strict, _tasks
from benchmarks._timing import best_times
from privsub import UtilityDesensitizer, datasets


def speed(source):
    har = datasets.fetch_har(source)
    ours = UtilityDesensitizer(random_state=0)
    peer = make_pipeline(RBFSampler(n_components=4000, gamma="scale"), RidgeClassifier())
    fits = {
        "ours": lambda: ours.fit(har.data, har.target, sensitive_features=har.sensitive_features),
        "peer": lambda: peer.fit(har.data, har.target),
    }
    times = best_times(fits, repeats=3, budget=30)
    print(f"All of HAR: {times['ours']:.1f} s, {times['peer'] / times['ours']:.2f} times as fast\n")


def labels(source):
    """The attackers always know the sex of all their rows."""
    found = {1.0: [], 0.3: []}
    for seed in range(3):
        X, y, private = _tasks.load("adult", source, seed)
        fit, train, test = _strict.split(y, private, seed)
        for share, scores in found.items():
            known = np.where(
                np.random.default_rng([seed, 1]).random(len(fit)) < share, private[fit], np.nan
            )
            Z = (
                UtilityDesensitizer(random_state=seed)
                .fit(X[fit], y[fit], sensitive_features=known)
                .transform(X)
            )
            leakage = _strict.leakage(Z, X, private, train, test, known=fit, seed=seed)
            scores.append((_strict.utility_scores(Z, y, train, test)["accuracy"], leakage))
    rows = [
        [f"{share:.0%}", *(f"{x:.1%}" for x in np.mean(scores, axis=0))]
        for share, scores in found.items()
    ]
    _tasks.print_table(["sex known for", "utility", "leakage"], rows)


def main():
    parts = {"speed": speed, "labels": labels}
    parser = _tasks.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", ".*is unknown in")
    for name in options.only:
        parts[name](options.source)


if __name__ == "__main__":
    main()
