import subprocess
import sys

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from privsub import CertifiedDesensitizer, audit
from privsub.datasets import ImageArray
from privsub.deep import FrozenEncoder
from tests.deep.common import CountingSource, fitted, images, quick, table

X, y, private = table()
pytestmark = pytest.mark.usefixtures("routing")


@pytest.mark.parametrize(
    "steps",
    [
        (StandardScaler(), quick()),
        (quick(), LogisticRegression()),
        (FrozenEncoder(nn.Identity()), quick(), quick()),
    ],
    ids=["last", "first", "twice"],
)
def test_anywhere_in_a_pipeline(steps):
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    assert pipeline.fit(X, y, sensitive_features=private).score(X, y) > 0.95


def test_a_search_over_gamma_keeps_images_lazy():
    pixels, target, colour = images(48)
    source = CountingSource(pixels)
    search = GridSearchCV(
        quick("small_conv", batch_size=8, max_epochs=1), {"gamma": [0, 0.5]}, cv=2
    )
    search.fit(ImageArray(source), target, sensitive_features=colour)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert max(source.reads) == 8


def test_probability_scorers_and_grouped_folds():
    scores = cross_validate(
        quick(max_epochs=4, validation_fraction=0.2),
        X,
        np.where(y == 0, "yes", "no"),
        scoring=["roc_auc", "neg_log_loss"],
        cv=GroupKFold(2),
        params={"sensitive_features": private, "groups": np.arange(len(X)) // 6},
    )
    assert scores["test_roc_auc"].min() > 0.95
    assert scores["test_neg_log_loss"].min() > -0.3


def test_without_torch_the_error_names_the_extra():
    code = (
        "import sys, privsub, privsub.datasets; assert 'torch' not in sys.modules; "
        "sys.modules['torch'] = None; privsub.DisPNet"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: This part of privsub needs torch" in result.stderr
    assert ".[torch]" in result.stderr


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wrap", [lambda net: net, FrozenEstimator], ids=["bare", "frozen"])
def test_a_net_that_is_already_fitted_can_be_certified_and_audited(wrap):
    X, y, private = table(300, seed=1)
    net = wrap(fitted(max_epochs=5))
    certified = CertifiedDesensitizer(net, fresh_rows=True, random_state=0)
    certified.fit(X, y, sensitive_features=private)
    assert len(np.unique(certified.transform(X), axis=0)) == 3
    assert audit(net, X, y, sensitive_features=private, attack="knn").utility > 0.9
