"""The image loaders, through DisPNet and a parallel search."""

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, GroupKFold
from skorch.callbacks import Callback

from privsub import DisPNet, PrivacyAttackScorer
from privsub.datasets import ImageArray, load_celeba, load_sfr
from tests.datasets.images import write_celeba, write_sfr

pytestmark = pytest.mark.usefixtures("cache")


@pytest.mark.parametrize(
    ("preset", "load", "write", "width"),
    [("celeba", load_celeba, write_celeba, 512), ("sfr", load_sfr, write_sfr, 1024)],
)
def test_the_papers_networks_take_a_real_step(tmp_path, preset, load, write, width):
    class FirstWeights(Callback):
        def on_train_begin(self, net, **kwargs):
            self.weights = [weight.detach().clone() for weight in net.module_.parameters()]

    images = load(write(tmp_path / "images"), size=32)
    model = DisPNet.from_preset(
        preset, max_epochs=1, validation_fraction=None, callbacks=[FirstWeights()], random_state=0
    ).fit(images.data, images.target, sensitive_features=images.sensitive_features)
    (first,) = [c for _, c in model.net_.callbacks_ if hasattr(c, "weights")]
    # Weight decay alone would move the first convolution by less than 1e-5 of its size.
    before, after = first.weights[0], next(model.net_.module_.parameters()).cpu()
    assert before.ndim == 4
    assert torch.linalg.norm(after - before.cpu()) > 1e-3 * torch.linalg.norm(after)
    assert model.history_[0]["train_r"] > 0
    features = model.transform(images.data[:2])
    assert features.shape == (2, width)
    assert np.isfinite(features).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_parallel_search_over_gamma_reads_batches_only(tmp_path, routing):
    class BatchesOnly:
        """Ten copies of each scan, so that a fold has 80."""

        def __init__(self, images):
            self.images, self.shape = images, (10 * len(images), *images.shape[1:])

        def __getitem__(self, rows):
            assert len(rows) <= 64, f"{len(rows)} images were read at once"
            return self.images.load(rows // 10)

    sfr = load_sfr(write_sfr(tmp_path / "sfr", 16), size=16)
    search = GridSearchCV(
        DisPNet("small_conv", max_epochs=3, batch_size=8, random_state=0),
        {"gamma": [0, 0.2]},
        scoring={"utility": "accuracy", "privacy": PrivacyAttackScorer("linear")},
        refit=False,
        cv=GroupKFold(2, shuffle=True, random_state=0),
        n_jobs=2,
        error_score="raise",
    ).fit(
        ImageArray(BatchesOnly(sfr.data)),
        sfr.target.repeat(10),
        sensitive_features=sfr.sensitive_features.repeat(10),
        groups=sfr.groups.repeat(10),
    )
    assert search.cv_results_["mean_test_utility"].min() > 0.9
    assert np.isfinite(search.cv_results_["mean_test_privacy"]).all()
