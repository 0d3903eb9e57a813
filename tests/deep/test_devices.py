import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback, EarlyStopping, EpochScoring, GradientNormClipping
from torch import nn
from torch._subclasses import FakeTensorMode

from privsub import GeneralDesensitizer, to_onnx
from privsub.datasets import ImageArray
from privsub.deep import (
    FrozenEncoder,
    KernelPenalty,
    RandomWarp,
    _batches,
    _devices,
    _training,
    make_encoder,
)
from privsub.deep._batches import LabelledRows, batch_loader
from privsub.deep._devices import full_precision
from privsub.deep._encoders import ENCODERS
from privsub.deep._module import DisPModule, DisPObjective
from privsub.deep._net import DisPNeuralNet
from tests.deep.common import fitted, images, table
from tests.deep.stand_in_gpu import counts_per_step, stand_in_gpu

X, y, private = table()
SHAPE = (3, 32, 32)
WIDTHS = dict(zip(ENCODERS, (64, 128, 128, 128, 128, 128, 512, 1024), strict=True))


def modules(name):
    sizes = {"n_features": WIDTHS[name], "n_targets": 2, "output": "log_odds"}
    weights = dict.fromkeys(("beta", "eta", "gamma_mem", "gamma_batch", "gamma_hide"), 0.1)
    return (
        DisPModule(
            make_encoder(name, SHAPE),
            {
                "logit_scale": 8,
                "most_log_odds": 4.0,
                "n_standardized": int(name == "mlp"),
                "n_ids": 0,
                **sizes,
            },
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
    assert [part.device.type for part in (loss, *r)] == ["cuda"] * 3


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


def test_an_optimiser_that_needs_a_closure_trains_without_float16(gpu, monkeypatch):
    monkeypatch.setattr(_training, "autocast_dtype", lambda *args: torch.float16)
    lbfgs = partial(torch.optim.LBFGS, max_iter=3)
    model = fitted(
        RecordsDtype(5, 16), optimizer=lbfgs, lr=0.5, schedule="constant", batch_size=96, device=gpu
    )
    assert model.net_.module_.encoder.trained_in == torch.float32
    assert model.score(X, y) > 0.9


class NeedsADevice(nn.Linear):
    def forward(self, rows):
        if not rows.is_cuda:
            raise RuntimeError("This layer has no kernel for the host.")
        return super().forward(rows)


def test_a_module_that_runs_only_on_a_device_is_never_run_on_the_host(gpu):
    assert fitted(NeedsADevice(5, 8), device=gpu).transform(X).shape == (96, 8)
    assert FrozenEncoder(NeedsADevice(5, 8), device=gpu).fit_transform(X).shape == (96, 8)


class RecordsPrecision(nn.Conv2d):
    def forward(self, images):
        self.precision = torch.backends.cudnn.conv.fp32_precision
        return super().forward(images)


def test_transform_does_not_round_to_tf32(gpu):
    before = torch.backends.cudnn.conv.fp32_precision
    pixels = images(16, (64, 8, 8))[0]
    model = FrozenEncoder(RecordsPrecision(64, 64, 7), device=gpu).fit(pixels)
    found = model.transform(pixels)
    assert (before, model.encoder_.precision) == ("tf32", "ieee")
    assert torch.backends.cudnn.conv.fp32_precision == before
    assert_allclose(found, model.set_params(device="cpu").transform(pixels), atol=2e-5)


def test_half_precision_sees_each_steps_weights():
    """Autocast's cache of them, were it kept, would leave only the biases to learn."""
    losses = [fitted(mixed_precision=half).history_[-1]["train_loss"] for half in (False, True)]
    assert losses[1] == pytest.approx(losses[0], rel=0.05)


def test_the_device_keeps_its_tensors_from_the_host(gpu):
    there = torch.ones(3, device=gpu)
    with pytest.raises(TypeError, match="host"):
        np.asarray(2 * there)
    with pytest.raises(RuntimeError, match="two devices"):
        there + torch.ones(3)
    assert there.cpu().numpy().tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "params",
    [
        {"gamma_hide": 1, "balance": True, "oversample": 0.5},
        {"gamma_hide": 1, "output": "bottleneck", "optimizer": "sgd", "schedule": "step"},
        {"callbacks": [EpochScoring("accuracy"), EarlyStopping(load_best=True)]},
    ],
    ids=["log-odds", "bottleneck", "callbacks"],
)
def test_training_on_a_device_gives_the_hosts_model(params, gpu):
    # It has no dropout, which a GPU would draw from a generator of its own.
    encoder = nn.Linear(5, 8)
    nn.init.eye_(encoder.weight)
    nn.init.zeros_(encoder.bias)
    params = {"validation_fraction": 0.25, "batch_size": 36, "mixed_precision": False, **params}
    model = fitted(encoder, device=gpu, **params)
    assert str(model.net_.criterion_.penalties[0].memory.device) == gpu
    expected = fitted(encoder, **params).transform(X)
    assert_allclose(model.transform(X), expected, atol=1e-3)
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(X), expected, atol=1e-3)


def train_for(n_steps, device, lazy=False, **params):
    """With both penalties, a validation set, and a private label that some rows lack."""
    pixels, target, colour = images(16 * n_steps, (1, 4, 4))
    data = ImageArray(pixels) if lazy else pixels, target, np.r_[np.nan, colour[1:]]
    sizes = {"batch_size": 8, "max_epochs": 1, "validation_fraction": 0.5}
    return fitted(data=data, device=device, gamma_hide=1, **sizes, **params)


@pytest.mark.parametrize(("lazy", "uploads"), [(False, 0), (True, 6)], ids=["array", "lazy"])
@pytest.mark.filterwarnings("ignore:sensitive_features is unknown")
def test_a_step_never_waits_for_the_device_and_an_array_stays_there(lazy, uploads):
    with stand_in_gpu() as device:
        counts = counts_per_step(partial(train_for, device=str(device), lazy=lazy))
    assert (counts["waits"], counts["uploads"]) == (0, uploads)


class ReadsEachLoss(Callback):
    def on_batch_end(self, net, training, **kwargs):
        self.loss_ = net.history[-1, "batches", -1, "train_loss" if training else "valid_loss"]


@pytest.mark.filterwarnings("ignore:sensitive_features is unknown")
def test_a_callback_that_follows_each_batch_gets_its_loss():
    with stand_in_gpu() as device:
        train = partial(train_for, device=str(device), callbacks=[ReadsEachLoss()])
        assert counts_per_step(train)["waits"] == 2
        assert dict(train(1).net_.callbacks_)["ReadsEachLoss"].loss_ > 0


def test_an_array_that_is_too_large_for_the_device_gives_the_same_model(gpu, monkeypatch):
    expected = fitted(device=gpu).transform(X)
    monkeypatch.setattr(_batches, "free_bytes", lambda device: 0)
    monkeypatch.delattr(_batches.DeviceBatches, "__init__")
    assert_allclose(fitted(device=gpu).transform(X), expected, atol=1e-4)


@pytest.mark.cuda
def test_cuda_finds_no_wait_within_a_step():
    class Strict(Callback):
        def on_batch_begin(self, net, **kwargs):
            torch.cuda.set_sync_debug_mode("error")

        def on_grad_computed(self, net, named_parameters, **kwargs):
            torch.cuda.set_sync_debug_mode("default")

    rows = images(64, (1, 4, 4))
    params = {"gamma_hide": 1, "mixed_precision": False, "callbacks": [Strict()]}
    try:
        assert len(fitted(data=rows, device="cuda", **params).history_) == 2
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.cuda
def test_the_kernel_penalty_hardly_moves_under_tf32():
    random = torch.Generator().manual_seed(0)
    features = torch.randn(256, 1, generator=random) + 1e-3 * torch.randn(256, 8, generator=random)
    batch = features, torch.arange(256) % 2, torch.arange(256) // 128
    torch.set_float32_matmul_precision("high")
    try:
        found = KernelPenalty()(*(part.cuda() for part in batch)).item()
    finally:
        torch.set_float32_matmul_precision("highest")
    assert found == pytest.approx(KernelPenalty()(*batch).item(), rel=0.05)


def test_a_run_on_images_moves_between_devices(gpu, tmp_path):
    data = images(16, (3, 8, 8))
    params = {"schedule": "constant", "augment": RandomWarp(), "checkpoint": tmp_path}
    histories = [
        fitted("small_conv", data=data, device=device, max_epochs=n_epochs, **params).history_
        for n_epochs, device in enumerate(["cpu", gpu, "cpu"], start=1)
    ]
    assert [histories[2][:1], histories[2][:2]] == histories[:2]


def test_a_general_desensitizer_trains_on_a_device(gpu):
    def released(device):
        model = GeneralDesensitizer(n_steps=3, n_prototypes=8, device=device, random_state=0)
        return model.fit(X, sensitive_features=private).transform(X)

    found, expected = released(gpu), released("cpu")
    assert found.shape == expected.shape
    assert np.isfinite(found).all()
    if not gpu.startswith("cuda"):  # whose generator draws other noise
        assert_allclose(found, expected, atol=1e-4)


@contextmanager
def global_default(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


SETTINGS = {
    # Nothing can be read from the meta device, so any tensor that strays there fails.
    "default device": lambda: global_default(torch.set_default_device, "meta", None),
    "device block": lambda: torch.device("meta"),
    "float64": lambda: global_default(torch.set_default_dtype, torch.float64, torch.float32),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_callers_torch_settings_change_nothing(setting, tmp_path):
    data = images(16, (3, 8, 8))
    pixels = data[0]
    pooling = nn.Conv2d(3, 2, 8)

    def outputs(**params):
        models = [
            fitted("small_conv", data=data, augment=RandomWarp(), gamma_hide=1, **params),
            fitted(pooling, data=data, validation_fraction=0.25, **params),
            FrozenEncoder(pooling, device="cpu").fit(pixels),
        ]
        general = GeneralDesensitizer(n_steps=2, n_prototypes=8, device="cpu", random_state=0)
        return [
            *(pickle.loads(pickle.dumps(model)).transform(pixels) for model in models),
            general.fit_transform(X, sensitive_features=private),
        ]

    expected = np.concatenate(outputs(), axis=None)
    with SETTINGS[setting]():
        for _ in range(2):  # The second loads the checkpoints.
            assert_array_equal(np.concatenate(outputs(checkpoint=tmp_path), axis=None), expected)


def test_a_default_device_is_where_the_users_own_code_makes_tensors(gpu):
    class Place(Callback):
        def on_epoch_end(self, net, **kwargs):
            net.history.record("place", str(torch.ones(1).device))

    with torch.device(gpu):
        model = fitted(device=gpu, callbacks=[Place()], augment=lambda x: x + torch.zeros(x.shape))
        assert model.history_[0]["place"] == gpu
        assert model.score(X, y) > 0.9


def test_an_export_ignores_the_default_device():
    model = fitted()
    with torch.device("meta"):
        assert to_onnx(model, X[:3]).graph.node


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


def test_the_older_tf32_flags_can_be_read_while_full_precision_is_on():
    torch.set_float32_matmul_precision("high")
    try:
        with full_precision():
            assert torch.get_float32_matmul_precision() == "highest"
            assert not torch.backends.cudnn.allow_tf32
        assert torch.get_float32_matmul_precision() == "high"
        assert torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
