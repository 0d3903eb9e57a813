import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import GradientNormClipping
from torch import nn
from torch._subclasses import FakeTensorMode

from privsub.deep import RandomWarp, _devices, _training, make_encoder
from privsub.deep._batches import LabelledRows, batch_loader
from privsub.deep._encoders import ENCODERS
from privsub.deep._module import DisPModule, DisPObjective
from privsub.deep._net import DisPNeuralNet
from tests.deep.common import fitted, images, table

X, y, private = table()
SHAPE = (3, 32, 32)
WIDTHS = dict(zip(ENCODERS, (64, 128, 128, 128, 128, 128, 512, 1024), strict=True))


def modules(name):
    sizes = {"n_features": WIDTHS[name], "n_targets": 2, "output": "log_odds"}
    weights = dict.fromkeys(("beta", "eta", "gamma_mem", "gamma_batch", "gamma_hide"), 0.1)
    return (
        DisPModule(
            make_encoder(name, SHAPE),
            {"logit_scale": 8, "n_standardized": int(name == "mlp"), **sizes},
        ),
        DisPObjective({"n_private": [2, 2], "n_priors": 2, **sizes, **weights}),
    )


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.mark.parametrize("name", ["mlp", "conv", "small_conv", "resnet18"])
def test_a_training_step_runs_on_the_meta_device(name):
    """A meta tensor has no values: a host read, a data-dependent shape or a stray tensor fails."""
    module, criterion = modules(name)
    net = DisPNeuralNet(
        module, criterion=criterion, device="meta", augment=RandomWarp()
    ).initialize()
    pixels, target, colour = images(4, SHAPE)
    net.sums_ = torch.zeros(4, device="meta")
    step = net.train_step(LabelledRows(pixels, target, np.c_[colour, colour, colour])[np.arange(4)])
    gradients = [parameter.grad for parameter in net.module_.parameters()]
    assert all(t.is_meta for t in [step["loss"], *gradients, *net.criterion_.buffers()])


@pytest.mark.parametrize("name", ["mlp", "conv", "small_conv", "resnet18"])
def test_a_forward_pass_runs_on_fake_cuda_tensors(name):
    module, criterion = modules(name)
    with FakeTensorMode(), torch.no_grad():

        def call(part, *inputs):
            tensors = [*part.named_parameters(), *part.named_buffers()]
            fakes = {k: torch.empty(t.shape, dtype=t.dtype, device="cuda") for k, t in tensors}
            return torch.func.functional_call(part, fakes, inputs)

        target = torch.zeros(4, dtype=torch.long, device="cuda")
        outputs = call(module, torch.empty(4, *SHAPE, device="cuda"))
        loss, r = call(criterion, *outputs, target, torch.stack([target] * 3, dim=1))
    assert (loss.device.type, r.device.type, r.shape) == ("cuda", "cuda", (3,))


def test_cuda_without_a_gpu_is_refused_in_fit_and_forgiven_after(no_gpu):
    with pytest.raises(ValueError, match=r"sees 0 CUDA GPU.*device='auto'"):
        fitted(device="cuda")
    model = fitted(device="auto")
    loaded = pickle.loads(pickle.dumps(model)).set_params(device="cuda:1")
    assert_array_equal(loaded.transform(X), model.transform(X))


def test_a_gpu_is_chosen_and_fed_from_pinned_memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    device = _devices.training_device("auto")
    assert device.type == "cuda"
    assert batch_loader(LabelledRows(X), 8, shuffle=True, device=device).pin_memory
    with pytest.raises(ValueError, match="sees 1 CUDA GPU"):
        _devices.training_device("cuda:1")


class RecordsDtype(nn.Linear):
    def forward(self, rows):
        output = super().forward(rows)
        if self.training:
            self.trained_in = output.dtype
        return output


@pytest.mark.parametrize(("setting", "dtype"), [("auto", torch.float32), (True, torch.bfloat16)])
def test_mixed_precision_on_the_cpu(setting, dtype):
    model = fitted(RecordsDtype(5, 16), mixed_precision=setting, lr=0.05)
    assert model.net_.module_.encoder.trained_in == dtype
    assert model.score(X, y) > 0.9


def test_float16_trains_through_a_gradient_scaler(monkeypatch):
    monkeypatch.setattr(_training, "autocast_dtype", lambda *args: torch.float16)
    model = fitted(RecordsDtype(5, 16), lr=0.05, max_epochs=5, callbacks=[GradientNormClipping(1)])
    assert model.net_.module_.encoder.trained_in == torch.float16
    assert model.net_.scaler_.get_scale() > 1
    assert model.score(X, y) > 0.9


@pytest.mark.cuda
@pytest.mark.parametrize("mixed_precision", [False, True])
def test_training_on_a_gpu(mixed_precision, tmp_path):
    data = images(64)
    params = {"balance": True, "augment": RandomWarp(), "max_epochs": 15, "checkpoint": tmp_path}
    for _ in range(2):  # The second fit resumes.
        model = fitted(
            "small_conv", data=data, device="auto", mixed_precision=mixed_precision, **params
        )
        assert model.net_.criterion_.penalties[0].memory.is_cuda
        assert model.score(*data[:2]) > 0.9


@pytest.mark.cuda
@pytest.mark.parametrize("own_module", [False, True])
def test_a_model_trained_on_a_gpu_loads_without_one(own_module, tmp_path):
    model = fitted(nn.Linear(5, 8).cuda() if own_module else "mlp", device="cuda")
    code = (
        "import pickle, sys; model, X = pickle.load(sys.stdin.buffer); "
        "pickle.dump(model.transform(X), sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code],
        input=pickle.dumps((model, X)),
        env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},
    )
    assert_allclose(pickle.loads(output), model.transform(X), atol=1e-3)
