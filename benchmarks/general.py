"""GeneralDesensitizer on single rows, scored on labels that it never saw.

    python -m benchmarks.general [--source FOLDER] [--strengths 0.5 1 2]

Needs the ``torch`` extra. ``streams`` and ``sentence_vectors`` measure its other two uses.
"""

import numpy as np
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks import _strict, _tasks
from privsub import GeneralDesensitizer, datasets


def faces(source):
    """Pose and sunglasses are kept, and the person is hidden."""
    pose, glasses = (
        datasets.fetch_cmu_faces(source, utility=label, private="person")
        for label in ("pose", "sunglasses")
    )
    return pose.data, [pose.target, glasses.target], pose.sensitive_features


def adult(source):
    """Income and four facts about a person's work and schooling are kept, and sex is hidden."""
    bunch = datasets.fetch_adult(source)
    rows = np.random.default_rng(0).permutation(len(bunch.data))[:10_000]
    X = bunch.data[rows]
    column = dict(zip(bunch.feature_names, X.T, strict=True))
    labels = [
        bunch.target[rows],
        column["age"] > 37,
        column["education-num"] > 10,
        column["hours-per-week"] > 40,
        column["workclass_Private"] == 1,
    ]
    return scale(X), labels, bunch.sensitive_features[rows]


def measure(model, X, labels, private):
    """The mean balanced accuracy of an RBF SVM, and leakage under the strict protocol."""
    fit, train, test = _strict.split(labels[0], private)
    Z = model.fit(X[fit], sensitive_features=private[fit]).transform(X)
    scores = [_strict.utility_scores(Z, y, train, test, SVC(C=10)) for y in labels]
    utility = np.mean([score["balanced accuracy"] for score in scores])
    leakage = _strict.leakage(Z, X, private, train, test, known=fit)
    return f"{100 * utility:.1f} / {100 * leakage:.1f}"


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("--strengths", nargs="+", type=float, default=[1])
    options = parser.parse_args()
    tasks = {"Faces": faces(options.source), "Adult": adult(options.source)}
    models = [
        GeneralDesensitizer(output="features", random_state=0),
        *(GeneralDesensitizer(strength=one, random_state=0) for one in options.strengths),
    ]
    rows = [[model, *(measure(model, *task) for task in tasks.values())] for model in models]
    _tasks.print_table(["utility % / leakage %", *tasks], rows)


if __name__ == "__main__":
    main()
