import pickle
import re

import huggingface_hub
import numpy as np
import pytest
import torch
import torchvision
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.torch import save_file
from torch import nn

from privsub.datasets import ImageArray
from privsub.deep import FrozenEncoder, make_encoder
from tests.deep.common import fitted, images, table

X = table()[0]
PIXELS = images(4, (3, 32, 32))[0]


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """A saved ResNet-18 with its head, and the features that torchvision gets from it."""
    network = torchvision.models.resnet18().eval()
    path = tmp_path_factory.mktemp("resnet") / "model.safetensors"
    save_file(network.state_dict(), path)
    network.fc = nn.Identity()
    normalize = torchvision.models.ResNet18_Weights.DEFAULT.transforms(crop_size=32, resize_size=32)
    return path, network(normalize(torch.tensor(PIXELS))).detach().numpy()


def test_the_papers_network():
    layers = [m for m in make_encoder("conv", (3, 28, 28)).modules() if isinstance(m, nn.Conv2d)]
    assert [layer.out_channels for layer in layers] == [16, 32, 64, 128]
    assert {(m.kernel_size, m.stride, m.padding) for m in layers} == {((7, 7), (1, 1), (3, 3))}
    assert layers[1].weight.is_contiguous(memory_format=torch.channels_last)


def test_pretrained_features_match_torchvisions(resnet):
    path, expected = resnet
    frozen = FrozenEncoder(weights=path, batch_size=3, device="cpu").fit(PIXELS)
    assert_allclose(frozen.transform(ImageArray(PIXELS)), expected, atol=1e-4)
    grey = PIXELS[:, :1]
    as_rgb = frozen.transform(grey.repeat(3, axis=1))
    assert_allclose(frozen.fit_transform(grey), as_rgb, atol=1e-5)


def test_a_hub_name_is_fetched_once_and_not_again_on_loading(resnet, monkeypatch):
    calls = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *a: calls.append(a) or resnet[0])
    frozen = FrozenEncoder(weights="timm/resnet18.a1_in1k", device="cpu").fit(PIXELS)
    assert_allclose(pickle.loads(pickle.dumps(frozen)).transform(PIXELS), resnet[1], atol=1e-4)
    assert calls == [("timm/resnet18.a1_in1k", "model.safetensors")]


def test_an_unreachable_hub_is_explained(monkeypatch):
    def offline(*args):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(OSError, match="download that file and pass its path"):
        make_encoder("mlp", (5,), weights="someone/model")


def test_densenet_reads_torchvisions_old_key_names(tmp_path):
    state = torchvision.models.densenet121().state_dict()
    old = {re.sub(r"(denselayer\d+\.[a-z]+)([12])", r"\1.\2", key): v for key, v in state.items()}
    assert old.keys() != state.keys()
    torch.save(old, tmp_path / "old.pth")
    loaded = make_encoder("densenet121", (1, 32, 32), weights=tmp_path / "old.pth")
    key = "features.denseblock1.denselayer1.conv1.weight"
    assert torch.equal(loaded.network.state_dict()[key], state[key])


def test_training_starts_from_the_weights_and_respects_frozen_layers(tmp_path):
    saved = nn.Sequential(nn.Linear(5, 6), nn.Linear(6, 4))
    torch.save(saved.state_dict(), tmp_path / "weights.pt")
    module = nn.Sequential(nn.Linear(5, 6).requires_grad_(False), nn.Linear(6, 4))
    trained = fitted(module, weights=tmp_path / "weights.pt").net_.module_.encoder
    assert_array_equal(trained[0].weight, saved[0].weight.detach())
    assert not torch.equal(trained[1].weight, saved[1].weight)


def test_unusable_weights_are_explained(tmp_path):
    torch.save(nn.Linear(1, 1).state_dict(), tmp_path / "other.pt")
    torch.save(nn.Linear(1, 1), tmp_path / "whole_module.pt")
    (tmp_path / "cut.safetensors").write_bytes(b"\x00\x01")
    for name, message in [
        ("other.pt", "do not fit this encoder"),
        ("whole_module.pt", "holds no state_dict"),
        ("cut.safetensors", "may be truncated"),
        ("absent.pt", "is not a file"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_encoder("mlp", (5,), weights=tmp_path / name)
    with pytest.raises(ValueError, match="would stay random"):
        FrozenEncoder().fit(PIXELS)


def test_the_width_of_any_module_is_inferred():
    assert fitted(nn.LazyLinear(7)).transform(X).shape == (96, 7)
    assert fitted(nn.Linear(5, 3).double()).transform(X).shape == (96, 3)
    model = fitted(nn.Conv2d(3, 2, 3, stride=4), data=images())
    assert model.transform(images()[0]).shape == (32, 2 * 3 * 3)


def test_a_module_that_does_not_fit_is_explained():
    with pytest.raises(ValueError, match=r"cannot read rows of shape \(5,\)"):
        fitted(nn.Linear(4, 3))
    with pytest.raises(TypeError, match="must return one tensor"):
        fitted(nn.LSTM(5, 3))
    with pytest.raises(ValueError, match="grey or RGB"):
        make_encoder("resnet18", np.array([2, 32, 32]))


def test_the_average_is_pytorchs_and_its_gradient_keeps_the_channels_last():
    encoder, batch = make_encoder("conv_strided", (3, 32, 32)), torch.as_tensor(PIXELS)
    maps = []
    encoder.layers.register_forward_hook(lambda module, args, output: maps.append(output))
    features = encoder(batch)
    assert_allclose(features.detach(), maps[0].detach().mean(dim=(2, 3)), atol=1e-6)
    (gradient,) = torch.autograd.grad(features.square().sum(), maps[0])
    assert gradient.is_contiguous(memory_format=torch.channels_last)
    assert encoder.eval()(batch[:0]).shape == (0, 128)
    # An encoder that was saved whole may do the pooling in its own layers.
    expected = encoder(batch).detach()
    encoder.layers.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    assert_allclose(encoder(batch).detach(), expected, atol=1e-6)
