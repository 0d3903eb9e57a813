"""The estimators that hold a PyTorch module."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import privsub

skl2onnx = pytest.importorskip("skl2onnx")
torch = pytest.importorskip("torch")

from privsub import CertifiedDesensitizer, DisPNet, RDCADesensitizer  # noqa: E402
from privsub.datasets import ImageArray  # noqa: E402
from privsub.deep import FrozenEncoder  # noqa: E402
from privsub.export import to_onnx  # noqa: E402
from tests.export.common import PRIVATE, X, Y, assert_matches, metadata, run  # noqa: E402

# One process pays for loading torch's exporter.
pytestmark = pytest.mark.xdist_group("onnx-networks")
IMAGES = np.random.default_rng(0).random((40, 3, 12, 12), dtype=np.float32)


def quick(encoder="mlp"):
    return DisPNet(encoder, max_epochs=1, batch_size=20, device="cpu", random_state=0)


def test_a_table_with_a_large_offset_and_nothing_in_the_file_but_the_encoder():
    rows = X + 1e8
    model = quick().set_params(gamma_hide=0).fit(rows, Y, sensitive_features=PRIVATE)
    exported = to_onnx(model, rows[:1])
    assert_matches(exported, model, rows)
    content = exported.SerializeToString()
    module = model.net_.module_
    assert module.encoder.layers[1].bias.detach().numpy().tobytes() in content
    assert module.head.bias.detach().numpy().tobytes() not in content
    assert privsub.__path__[0].encode() not in content
    assert b"site-packages" not in content


def test_log_odds():
    model = quick().fit(X, Y, sensitive_features=PRIVATE)
    assert_matches(to_onnx(model, X[:1]), model, X)


def test_lazy_images():
    model = quick("small_conv").fit(IMAGES, Y[:40], sensitive_features=PRIVATE[:40])
    exported = to_onnx(model, ImageArray(IMAGES))
    assert_matches(exported, model, IMAGES)
    assert_matches(exported, model, IMAGES[:1])
    assert metadata(exported)["input_columns"] == []


def test_skl2onnx_takes_the_network_for_a_transformer(routing):
    rows = X.astype(np.float32)
    model = make_pipeline(StandardScaler(), quick()).fit(rows, Y, sensitive_features=PRIVATE)
    assert_matches(skl2onnx.to_onnx(model, rows), model, rows)


def test_certified_cells_follow_the_networks_predictions():
    model = CertifiedDesensitizer(quick(), n_cells=4, random_state=0)
    model.fit(X, np.array(["yes", "no"])[Y], sensitive_features=PRIVATE)
    assert len(model.cell_centers_) == 4
    assert run(to_onnx(model, X), X).tobytes() == model.transform(X).tobytes()


def test_a_frozen_encoder_before_a_desensitizer(routing):
    model = make_pipeline(FrozenEncoder(torch.nn.AvgPool2d(6)), RDCADesensitizer())
    model.fit(IMAGES, sensitive_features=PRIVATE[:40])
    assert_matches(to_onnx(model, IMAGES), model, IMAGES)


class Branching(torch.nn.Module):
    def forward(self, rows):
        return rows if rows.sum() > 0 else -rows


def test_an_encoder_that_cannot_be_traced_is_named():
    model = quick(Branching()).fit(X[:40], Y[:40], sensitive_features=PRIVATE[:40])
    with pytest.raises(TypeError, match=r"DisPNet cannot be exported .* could not trace"):
        to_onnx(model, X)
