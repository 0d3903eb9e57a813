import gc
import io
import pickle
import weakref

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch import nn

from privsub.datasets import ImageArray
from privsub.deep import DisPLoss, FrozenEncoder, RandomWarp, make_encoder
from tests.deep.common import CountingSource, fitted, images, quick, table

X, y, private = table()


def modules_named_in(content):
    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(module)
            return super().find_class(module, name)

    found = set()
    Recorder(io.BytesIO(content)).load()
    return {module for module in found if not module.startswith(("numpy", "builtins"))}


@pytest.mark.parametrize(
    ("encoder", "data"), [("mlp", table()), ("small_conv", images()), (nn.Linear(5, 4), table())]
)
def test_pickle_and_joblib_round_trips(encoder, data, tmp_path):
    model = fitted(encoder, data=data, balance=True, validation_fraction=0.25)
    joblib.dump(model, tmp_path / "model")
    generator = torch.get_rng_state()
    for loaded in (pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", "r")):
        assert_array_equal(loaded.transform(data[0]), model.transform(data[0]))
        assert_array_equal(loaded.predict_proba(data[0]), model.predict_proba(data[0]))
        assert loaded.history_ == model.history_
        torch.testing.assert_close(
            loaded.net_.criterion_.state_dict(), model.net_.criterion_.state_dict()
        )
    assert torch.equal(torch.get_rng_state(), generator)


def test_a_pickle_is_plain_arrays_under_public_names():
    assert modules_named_in(pickle.dumps(fitted("small_conv", data=images()))) == {"privsub"}
    for thing in (RandomWarp(), DisPLoss(2, 2, 2), FrozenEncoder(make_encoder("mlp", (5,)))):
        named = modules_named_in(pickle.dumps(thing))
        assert {name for name in named if name.startswith("privsub")} == {"privsub.deep"}


def test_changing_parameters_after_fit_does_not_spoil_the_pickle():
    model = fitted().set_params(encoder="resnet18", logit_scale=1)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba(X), fitted().predict_proba(X)
    )


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade privsub"):
        quick().__setstate__(fitted().__getstate__() | {"_format_version": 99})


def test_a_fitted_model_lets_go_of_its_rows():
    pixels, *labels = images()
    source = CountingSource(pixels)
    alive = weakref.ref(source)
    model = fitted("small_conv", data=(ImageArray(source), *labels), validation_fraction=0.25)
    del source
    gc.collect()
    assert alive() is None
    assert model.transform(pixels).shape == (32, 128)


def test_a_pickle_does_not_grow_with_the_rows():
    small, large = (pickle.dumps(fitted(data=table(n), batch_size=100)) for n in (96, 960))
    assert len(small) == len(large)


def test_transform_only_drops_the_class_statistics():
    model = fitted(data=(X[1:], y[1:], private[1:]), balance=True)
    secrets = [buffer.numpy().tobytes() for buffer in model.net_.criterion_.state_dict().values()]
    content = pickle.dumps(model.transform_only())
    assert len(secrets) == 2
    assert all(secret in pickle.dumps(model) and secret not in content for secret in secrets)
    shipped = pickle.loads(content)
    assert not shipped.net_.optimizer_.state
    assert_array_equal(shipped.transform(X), model.transform(X))
    assert_array_equal(shipped.predict(X), model.predict(X))
    assert np.isfinite(shipped.transform_only().transform(X)).all()
