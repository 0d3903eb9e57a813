"""An encoder that starts with an embedding gets whole numbers, from fitting to export."""

import pickle

import numpy as np
import pytest
import torch
from torch import nn

from privsub import DisPNet

RNG = np.random.default_rng(0)
Y, SEX = RNG.integers(2, size=(2, 400))
IDS = np.column_stack([Y, 2 + (SEX ^ (RNG.random(400) < 0.2)), RNG.integers(4, 20, (400, 2))])


@pytest.fixture(scope="module")
def model():
    encoder = nn.Sequential(nn.Embedding(20, 4), nn.Flatten(), nn.Linear(16, 8))
    return DisPNet(encoder, lr=0.02, random_state=0).fit(IDS, Y, sensitive_features=SEX)


def test_it_learns_and_is_saved(model):
    assert model.score(IDS, Y) > 0.95
    again = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(again.transform(IDS), model.transform(IDS))


@pytest.mark.parametrize("bad", [-1, 20, 0.5])
def test_a_value_that_is_no_id_is_refused(model, bad):
    with pytest.raises(ValueError, match="whole numbers from 0 to 19"):
        model.transform([[0, 2, 5, bad]])


def test_it_is_exported(model):
    runtime = pytest.importorskip("onnxruntime")
    from privsub import to_onnx

    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    (found,) = session.run(None, {"X": np.vstack([IDS, [0, 2, 5, 20]]).astype(float)})
    np.testing.assert_allclose(found[:-1], model.transform(IDS), atol=1e-4)
    assert np.isnan(found[-1]).all()


class PartlyIds(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(2, 3)

    def forward(self, rows):
        return torch.cat([self.table(rows[:, 0].long()), rows[:, 1:]], dim=1)


def test_an_encoder_that_picks_out_its_own_ids_still_gets_fractions():
    X = np.column_stack([RNG.integers(2, size=400), Y - 0.5])
    model = DisPNet(PartlyIds(), lr=0.02, random_state=0).fit(X, Y, sensitive_features=SEX)
    assert model.score(X, Y) > 0.95
