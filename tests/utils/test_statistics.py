import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from privsub._utils import statistics

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4)) * [4, 3, 2, 0]
CODES, COPIES = RNG.integers(3, size=60), RNG.integers(1, 4, size=60)


def test_a_whole_weight_counts_as_so_many_rows():
    repeated, codes = np.repeat(X, COPIES, axis=0), np.repeat(CODES, COPIES)
    shares = COPIES / COPIES.sum()
    means = [repeated[codes == code].mean(axis=0) for code in range(3)]
    assert_allclose(statistics.class_means(CODES, COPIES) @ X, means)
    variances, axes = statistics.principal_axes(X - shares @ X, shares, 4, seed=0)
    pca = PCA(3).fit(repeated)
    assert_allclose(variances, pca.explained_variance_ * (1 - 1 / len(repeated)))
    assert_allclose(abs(axes.T), abs(pca.components_), atol=1e-9)
    assert_allclose(np.repeat(statistics.standardised(X, shares), COPIES, 0).std(0), [1, 1, 1, 0])


@pytest.mark.parametrize("values", [[0] * 99 + [1], [0] + [1] * 99, range(100)])
def test_no_band_is_empty_however_the_values_tie(values):
    values = np.array(values)
    sizes = np.bincount(np.searchsorted(statistics.band_edges(values, [0.25, 0.5, 0.75]), values))
    assert len(sizes) > 1
    assert sizes.all()
