"""Tasks whose utility labels a desensitizer is not told, split by the strict protocol."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from benchmarks import _strict, _word_vectors
from privsub import datasets

TITLES = {
    "har": "HAR, person hidden",
    "faces": "Faces, person hidden",
    "adult": "Adult, sex hidden",
    "new people": "HAR, people not in the fit",
    "words": "Word vectors, gender hidden",
}


@dataclass(frozen=True)
class Task:
    """``labels`` has a column for each utility label. ``score`` stands in where there is none."""

    X: np.ndarray
    labels: np.ndarray | None
    private: np.ndarray
    fit: np.ndarray
    train: np.ndarray
    test: np.ndarray
    score: Callable | None = None

    def utility(self, transform):
        """The mean balanced accuracy of an RBF SVM on the labels."""
        if self.score:
            return self.score(transform)
        Z = transform(self.X)
        scores = [
            _strict.utility_scores(Z, y, self.train, self.test, SVC(C=10)) for y in self.labels.T
        ]
        return np.mean([score["balanced accuracy"] for score in scores])


def load(name, seed, source, words):
    if name == "words":
        X, private, score = _word_vectors.load(words)
        return Task(X, None, private, *_strict.split(private, private, seed), score)
    if name == "new people":
        return _new_people(source, seed)
    X, labels, private = {"har": _har, "faces": _faces, "adult": _adult}[name](source, seed)
    return Task(X, np.column_stack(labels), private, *_strict.split(labels[0], private, seed))


def _har(source, seed):
    har = datasets.fetch_har(source, subjects=range(1, 20))
    return har.data, [har.target], har.sensitive_features


def _faces(source, seed):
    pose, glasses = (
        datasets.fetch_cmu_faces(source, utility=label, private="person")
        for label in ("pose", "sunglasses")
    )
    return pose.data, [pose.target, glasses.target], pose.sensitive_features


def _adult(source, seed):
    adult = datasets.fetch_adult(source)
    rows = np.random.default_rng(seed).permutation(len(adult.data))[:10_000]
    X = adult.data[rows]
    column = dict(zip(adult.feature_names, X.T, strict=True))
    labels = [
        adult.target[rows],
        column["age"] > 37,
        column["education-num"] > 10,
        column["hours-per-week"] > 40,
        column["workclass_Private"] == 1,
    ]
    return scale(X), labels, adult.sensitive_features[rows]


def _new_people(source, seed):
    """Fitted as for "har", and attacked on the other eleven people."""
    har = datasets.fetch_har(source)
    y, private = har.target, har.sensitive_features
    known = np.flatnonzero(private <= 19)
    new = np.flatnonzero(private > 19)
    fit = known[_strict.split(y[known], private[known], seed)[0]]
    train, test = _strict.split(y[new], private[new], seed, shares=(3, 2))
    return Task(har.data, y[:, None], private, fit, new[train], new[test])
