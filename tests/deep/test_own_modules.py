"""Modules and images of the user's own, wherever they have to be copied, saved or sent."""

import pickle

import numpy as np
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from torch import nn
from torch.nn.utils import parametrizations, prune

from privsub.datasets import ImageArray
from privsub.deep import FrozenEncoder
from privsub.deep._batches import LabelledRows
from tests.deep.common import fitted, table
from tests.helpers import through_joblib

X, y, private = table()


def tied(layer):
    first, second = nn.Linear(8, 8), nn.Linear(8, 8)
    second.weight = first.weight
    return nn.Sequential(layer, nn.BatchNorm1d(8), first, second)


class Recurrent(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.lstm = layer, nn.LSTM(8, 4, batch_first=True)

    def forward(self, rows):
        return self.lstm(self.layer(rows)[:, None])[0]


KINDS = {
    "weight norm by a hook": nn.utils.weight_norm,
    "weight norm": parametrizations.weight_norm,
    "spectral norm by a hook": nn.utils.spectral_norm,
    "spectral norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.3),
    "tied weights": tied,
    "recurrent": Recurrent,
}


def through_skops(model):
    saved = skops.io.dumps(model)
    return skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_module_trains_clones_and_saves(kind):
    torch.manual_seed(0)
    module = KINDS[kind](nn.Linear(5, 8))
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    model = fitted(module)
    expected = model.transform(X)
    # That one holds an Enum, which skops cannot load.
    through = through_joblib if kind == "orthogonal" else through_skops
    for loaded in (through_joblib(model), through(model), model.transform_only()):
        assert_allclose(loaded.transform(X), expected, atol=1e-6)
        again = clone(loaded).fit(X, y, sensitive_features=private)
        assert_allclose(again.transform(X), expected, atol=1e-5)
    frozen = clone(FrozenEncoder(module)).fit(X)
    assert_allclose(through(frozen).transform(X), frozen.transform(X), atol=1e-6)
    torch.testing.assert_close(dict(module.state_dict()), before)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[700:100:-3], np.s_[:, 1, None]])
def test_mapped_images_reach_a_worker_without_a_copy(view, tmp_path):
    np.save(tmp_path / "images.npy", np.random.default_rng(0).random((800, 3, 16, 16), np.float32))
    mapped = np.load(tmp_path / "images.npy", mmap_mode="r")[view]
    for X in (ImageArray(mapped), np.asarray(mapped)):
        sent = pickle.dumps(LabelledRows(X))
        assert len(sent) < mapped.nbytes / 10
        assert_array_equal(np.asarray(pickle.loads(sent).X), mapped)


def test_changes_that_never_reached_the_file_are_sent_too(tmp_path):
    np.save(tmp_path / "images.npy", np.zeros((4, 1, 2, 2), np.float32))
    mapped = np.load(tmp_path / "images.npy", mmap_mode="c")
    mapped += 1
    assert pickle.loads(pickle.dumps(ImageArray(mapped))).load().all()
