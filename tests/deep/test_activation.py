"""The two ends of a named image encoder: a tanh before the pooling, or a ReLU."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn.functional import normalize

from privsub import DisPNet
from privsub.deep import make_encoder
from privsub.deep._encoders import ENCODERS
from tests.deep.common import fitted, images

DATA = images(8, (3, 32, 32))
PIXELS = torch.from_numpy(DATA[0])


@pytest.mark.parametrize("name", [name for name in ENCODERS if name != "mlp"])
def test_the_tanh_takes_the_place_of_the_last_relu(name):
    # At this size the last map is one pixel, so the pooling changes nothing.
    side = 32 if name in ("resnet18", "densenet121") else 1
    batch = PIXELS[:, :, :side, :side]
    tanh, relu = (make_encoder(name, batch.shape[1:], activation=a) for a in ("tanh", "relu"))
    relu.load_state_dict(tanh.state_dict())
    with torch.no_grad():
        signed, positive = tanh(batch), relu(batch)
    assert signed.min() < 0
    assert_allclose(signed.relu(), positive.tanh(), atol=1e-5)


def test_dispnet_applies_the_tanh_once():
    model = fitted("small_conv", data=DATA)
    with torch.no_grad():
        expected = normalize(model.net_.module_.encoder(PIXELS))
    assert_allclose(model.transform(DATA[0]), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["biased_mnist", "biased_mnist_cpu", "celeba", "sfr"])
def test_the_papers_presets_pool_a_relu_and_then_apply_the_tanh(name):
    changes = {"encoder": "small_conv", "max_epochs": 1, "validation_fraction": None}
    model = DisPNet.from_preset(name, **changes).fit(*DATA[:2], sensitive_features=DATA[2])
    with torch.no_grad():
        pooled = model.net_.module_.cpu().encoder(PIXELS)
    assert pooled.min() >= 0
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(one.transform(DATA[0]), normalize(pooled.tanh()), atol=1e-5)


def test_a_format_1_model_keeps_its_relu_also_when_saved_again():
    model = fitted("small_conv", data=DATA)
    relu = make_encoder("small_conv", PIXELS.shape[1:], activation="relu").eval()
    relu.load_state_dict(model.net_.module_.encoder.state_dict())
    with torch.no_grad():
        expected = normalize(relu(PIXELS).tanh())

    state = model.__getstate__() | {"_format_version": 1}
    layout = state["_layout_"]
    del state["gamma_hide"], state["output"], state["activation"]
    del layout["activation"], layout["module"]["output"]
    del layout["criterion"]["gamma_hide"], layout["criterion"]["output"]
    older = DisPNet.__new__(DisPNet)
    older.__setstate__(state)
    for loaded in (older, pickle.loads(pickle.dumps(older))):
        assert_allclose(loaded.transform(DATA[0]), expected, atol=1e-6)
        assert loaded.get_params()["gamma_hide"] == 0
        assert loaded.get_params()["activation"] == "relu"


def test_a_format_1_checkpoint_resumes_with_its_relu(tmp_path):
    params = {"data": DATA, "schedule": "constant", "checkpoint": tmp_path}
    assert fitted("small_conv", max_epochs=1, **params).transform(DATA[0]).min() < 0
    (path,) = tmp_path.iterdir()
    state = torch.load(path) | {"format_version": 1}
    del state["activation"]
    torch.save(state, path)
    for n_epochs in (2, 3):
        assert np.min(fitted("small_conv", max_epochs=n_epochs, **params).transform(DATA[0])) >= 0
