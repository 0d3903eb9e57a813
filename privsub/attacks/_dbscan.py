"""The unsupervised attack of the DisP paper.

It asks whether rows fall into clusters by their private class. The labels only choose among the
clusterings and name the clusters, so it is the weakest of the attacks.
"""

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.cluster import DBSCAN
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import Tags

from privsub._input.parameters import check_count, check_number
from privsub._input.types import Array, Seed
from privsub._persistence.versions import public
from privsub.attacks._base import AttackClassifier, BaseAttack

_EPS_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99)


class _Clustering(BaseAttack):
    def __init__(
        self,
        *,
        variance: float = 0.95,
        eps: float | None = None,
        min_samples: int = 5,
        random_state: Seed = None,
    ) -> None:
        self.variance = variance
        self.eps = eps
        self.min_samples = min_samples
        self.random_state = random_state

    def _fit(self, X: Array, y: Array, weights: Array, seed: int) -> None:
        check_number("variance", self.variance, 1e-9, 1)
        check_count("min_samples", self.min_samples)
        with np.errstate(invalid="ignore"):  # constant rows have no variance to share out
            pca = PCA(random_state=seed).fit(X)
        kept = np.cumsum(pca.explained_variance_)
        self._axes_ = pca.components_[: 1 + np.searchsorted(kept, self.variance * kept[-1])].T
        # Equal rows are clustered once, or discrete features would cost memory by the square.
        points, where, copies = np.unique(
            np.round(X @ self._axes_, 9), axis=0, return_inverse=True, return_counts=True
        )
        where = where.ravel()
        folds = self._folds(y, 3, seed, len(y))
        checked = np.concatenate([check for _, check in folds])

        def cluster(eps: float) -> tuple[float, DBSCAN]:
            model = DBSCAN(eps, min_samples=self.min_samples).fit(points, sample_weight=copies)
            found = model.labels_[where]
            size = found.max() + 2
            outputs = [self._vote(found[a], y[a], weights[a], size)[found[b]] for a, b in folds]
            return self._merit(y[checked], weights[checked], np.concatenate(outputs)), model

        model = max(map(cluster, self._radii(points, copies)), key=lambda pair: pair[0])[1]
        self.labels_ = model.labels_[where]
        self.eps_ = model.eps * self._scale_
        self.n_clusters_ = int(self.labels_.max() + 1)
        self._votes_ = self._vote(self.labels_, y, weights, self.n_clusters_ + 1)
        self._cores_ = model.components_
        self._core_clusters_ = model.labels_[model.core_sample_indices_]

    def _radii(self, points: Array, copies: Array) -> Array:
        if self.eps is not None:
            check_number("eps", self.eps, 1e-300)
            return np.array([self.eps / self._scale_])
        search = NearestNeighbors(n_neighbors=min(self.min_samples, len(points))).fit(points)
        distances, near = search.kneighbors(points)
        needed = np.sum(np.cumsum(copies[near], axis=1) < self.min_samples, axis=1)
        reach = distances[np.arange(len(points)), np.minimum(needed, near.shape[1] - 1)]
        return np.unique(np.maximum(np.quantile(np.repeat(reach, copies), _EPS_QUANTILES), 1e-5))

    def _vote(self, clusters: Array, y: Array, weights: Array, size: int) -> Array:
        """The output for each cluster. The last one is for noise, which DBSCAN numbers -1."""
        clusters = clusters % size
        weights = self._balanced(y, weights)
        if self._continuous:
            totals = np.maximum(np.bincount(clusters, weights, size), 1e-12)
            return np.bincount(clusters, weights * y, size) / totals
        # Half a vote for every class keeps a small cluster from seeming certain.
        votes = np.full((size, len(self.classes_)), 0.5)
        np.add.at(votes, (clusters, y), weights)
        return votes / votes.sum(axis=1, keepdims=True)

    def _score_rows(self, X: Array) -> Array:
        clusters = np.full(len(X), -1)
        if len(self._cores_):
            search = NearestNeighbors(n_neighbors=1).fit(self._cores_)
            distance, core = search.kneighbors(X @ self._axes_)
            near = distance[:, 0] <= self.eps_ / self._scale_
            clusters[near] = self._core_clusters_[core[near, 0]]
        return self._votes_[clusters]


@public("privsub.attacks")
class DBSCANAttack(AttackClassifier, _Clustering):
    """Cluster by PCA and DBSCAN, then name each cluster after its commonest private class.

    Classes are weighted equally, and the noise counts as one more cluster. A new row joins the
    cluster of a core row within ``eps``. Score it on other rows: purity on the fitting rows
    grows with the number of clusters.

    Parameters
    ----------
    variance : float, default=0.95
        The share of the variance that PCA keeps.
    eps : float, optional
        DBSCAN's radius. By default, quantiles of the rows' distances to their neighbours are
        tried, and the one whose cluster names cross-validate best is kept.
    min_samples : int, default=5
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each fitting row, or -1 for noise.
    n_clusters_ : int
    eps_ : float
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from privsub.attacks import DBSCANAttack
    >>> X, private = make_blobs(300, centers=[[0, 0], [9, 9]], random_state=0)
    >>> DBSCANAttack(random_state=0).fit(X[:200], private[:200]).score(X[200:], private[200:]) > 0.9
    True
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # classes that touch fall into one cluster
        return tags


class DBSCANRegression(RegressorMixin, _Clustering):
    """The DBSCAN attack on a continuous label: a cluster is named after its mean."""
