"""Trees take the same branches in ONNX, on timestamps, on gaps and at their very thresholds."""

import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

pytest.importorskip("skl2onnx")

from privsub.export._graph import Graph, side_by_side
from privsub.export._models import classify, regress
from tests.export.common import run

RNG = np.random.default_rng(0)
CLASSES = RNG.integers(3, size=300)
X = (RNG.normal(size=(300, 3)) + CLASSES[:, None]) * [100, 1e-9, 1] + [1.7e9, 0, 0]
X[:, 2] = X[:, 2].round()
# Whole numbers are split at the halves, so these lie on a threshold and on either side of it.
HALVES = [np.nextafter(X[:, 2] + 0.5, side) for side in (-np.inf, X[:, 2] + 0.5, np.inf)]
NEW = np.vstack([np.column_stack([X[::-1, :2], half]) for half in HALVES])
MODELS = [
    (ensemble.HistGradientBoostingClassifier(max_iter=5), CLASSES),
    (ensemble.HistGradientBoostingClassifier(max_iter=5), CLASSES > 0),
    (ensemble.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), CLASSES),
    (ensemble.GradientBoostingClassifier(n_estimators=5), CLASSES),
    (ensemble.GradientBoostingClassifier(n_estimators=5, loss="exponential"), CLASSES > 0),
    (ensemble.GradientBoostingRegressor(n_estimators=5), CLASSES),
    (ensemble.RandomForestClassifier(4), CLASSES),
    (ensemble.ExtraTreesRegressor(4), CLASSES),
    (tree.DecisionTreeClassifier(), CLASSES),
    (tree.DecisionTreeRegressor(), 0 * CLASSES),
]


@pytest.mark.parametrize(("model", "y"), MODELS, ids=[type(m).__name__ for m, _ in MODELS])
def test_every_row_reaches_the_same_leaves(model, y):
    rows, new = X.copy(), NEW.copy()
    if get_tags(model).input_tags.allow_nan:
        rows[(CLASSES == 2) & (np.arange(300) % 2 == 0), 0] = np.nan
        new[::7, 0] = new[::5, 1] = np.nan
    model = clone(model).set_params(random_state=0).fit(rows, y)
    graph = Graph()
    x = graph.input("X", np.float64, [3])
    if is_classifier(model):
        result = side_by_side(classify(model, x))
        positions = np.searchsorted(model.classes_, model.predict(new))
        expected = np.column_stack([positions, model.predict_proba(new)])
    else:
        result, expected = regress(model, x), model.predict(new)[:, None]
    np.testing.assert_allclose(run(graph.finish(result, "y"), new), expected, rtol=0, atol=1e-14)
