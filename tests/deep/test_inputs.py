import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch import nn

from privsub.datasets import ImageArray
from privsub.deep._inputs import N_BINS
from tests.deep.common import CountingSource, fitted, images, quick, table

X, y, private = table()


@pytest.fixture(scope="module")
def reference():
    return fitted().transform(X)


def memory_shapes(model):
    return [tuple(penalty.memory.shape) for penalty in model.net_.criterion_.penalties]


@pytest.mark.parametrize(
    "label",
    [
        np.array(["f", "m"])[private],
        private.astype(bool),
        private + 1,
        private.astype(float),
        pd.Categorical(private * 2, categories=[0, 1, 2]),
        pd.array(private, dtype="Int64"),
        private.tolist(),
        pl.Series("sex", private),
        pd.DataFrame({"sex": private}),
        torch.tensor(private),
    ],
    ids=lambda label: f"{type(label).__name__}-{getattr(label, 'dtype', '')}",
)
def test_any_form_of_private_label_acts_as_its_codes(label, reference):
    assert_array_equal(fitted(data=(X, y, label)).transform(X), reference)


def test_string_targets_come_back_as_strings(reference):
    names = np.array(["lie", "sit", "walk"])[y]
    model = fitted(data=(X, pd.Series(names), private))
    assert_array_equal(model.transform(X), reference)
    assert_array_equal(model.predict(X), names)


@pytest.mark.parametrize(
    ("label", "sensitive_type", "n_classes"),
    [
        (X[:, 3] + X[:, 4], "auto", N_BINS),
        (private + 0.5, "categorical", 2),
        (np.arange(len(X)), "continuous", N_BINS),
        (np.r_[0.5, np.zeros(len(X) - 1)], "auto", 2),
        (np.r_[-0.5, np.zeros(len(X) - 1)], "auto", 2),
    ],
)
def test_a_continuous_label_is_cut_into_bins(label, sensitive_type, n_classes):
    model = fitted(data=(X, y, label), sensitive_type=sensitive_type)
    assert memory_shapes(model) == [(3, n_classes, 64)]


def test_each_private_column_is_penalised():
    labels = pd.DataFrame(
        {"sex": np.array(["f", "m"])[private], "age": X[:, 4] + np.sin(np.arange(len(X))) / 10}
    )
    plain, strong = (
        fitted(data=(X, y, labels), gamma=g, max_epochs=6, balance=True) for g in (0, 2)
    )
    assert memory_shapes(strong) == [(3, 2, 64), (3, N_BINS, 64)]

    def overlap(model, codes):
        v_hat = model.transform(X)
        return np.abs(v_hat @ v_hat.T)[(codes[:, None] == codes) & (y[:, None] != y)].mean()

    for codes in (private, pd.qcut(X[:, 4], N_BINS).codes):
        assert overlap(strong, codes) < overlap(plain, codes) / 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, y, None), "sensitive_features is missing"),
        ((X, [None, np.nan, pd.NA, *y[3:]], private), r"3 of 96 rows, first at .*\[0, 1, 2\]"),
        ((X, y, np.zeros(len(X))), "one class"),
        ((X, y, np.arange(len(X))), "a different class in each"),
        ((X, y, private[1:]), "inconsistent numbers"),
        ((pd.DataFrame(X), y, pd.Series(private)[::-1]), "different order"),
        ((pd.DataFrame(X), pd.Series(y)[::-1], private), "different order"),
        ((pd.DataFrame({"sex": private}), y, pd.Series(private, name="sex")), "still a column"),
        ((X, None, private), "requires y"),
        ((X, X[:, 0], private), "y is continuous"),
        ((X, np.zeros(len(X)), private), "y holds one class"),
        ((X, np.c_[y, y], private), "2 columns"),
        ((np.where(X > 7, np.nan, X), y, private), "contains NaN"),
        ((np.where(X > 7, np.inf, X), y, private), "contains infinity"),
    ],
)
def test_a_refused_fit_leaves_no_model(data, message):
    model = fitted(max_epochs=1)
    with pytest.raises(ValueError, match=message):
        model.fit(*data[:2], sensitive_features=data[2])
    with pytest.raises(NotFittedError):
        model.transform(X)


def test_private_classes_that_differ_in_case_are_hidden_apart():
    model = fitted(data=(X, y, np.resize(["F", "f", "F ", "m"], len(X))))
    assert memory_shapes(model) == [(3, 3, 64)]


def test_offsets_and_scales_of_columns_do_not_matter(reference):
    moved = X * [1e-6, 1e6, 1, 1, 1] + [0, 0, 1e9, 0, 0]
    assert_allclose(fitted(data=(moved, y, private)).transform(moved), reference, atol=1e-3)


def test_constant_duplicated_and_tiny_columns():
    odd = np.c_[X, X[:, 0], np.full(len(X), 7.0), 1e-7 * (np.arange(len(X)) == 1)]
    model = fitted(data=(odd, y, private), max_epochs=4)
    assert_allclose(np.linalg.norm(model.transform(odd), axis=1), 1)
    assert model.score(odd, y) > 0.95


@pytest.mark.parametrize(
    "rows", [[[0, 1], [2, 2], [2, 0]], np.random.default_rng(0).normal(size=(3, 50))]
)
def test_three_rows_with_a_class_of_one(rows):
    model = fitted(data=(rows, [0, 0, 1], [0, 1, 1]), max_epochs=20)
    assert_array_equal(model.predict(rows), [0, 0, 1])


def test_containers_agree_and_are_never_changed(reference, tmp_path):
    np.save(tmp_path / "X.npy", X)
    read_only = X.copy()
    read_only.flags.writeable = False
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for rows in (read_only, mapped, pd.DataFrame(X), pl.DataFrame(X), torch.tensor(X), X.tolist()):
        assert_array_equal(fitted(data=(rows, y, private)).transform(rows), reference)
        assert_array_equal(np.asarray(rows), table()[0])


@pytest.mark.parametrize(
    ("given", "returned"), [("f4", "f4"), ("f8", "f8"), ("i2", "f8"), ("?", "f8")]
)
def test_float32_stays_float32(given, returned):
    rows = (X * (X > 3)).astype(given)
    assert fitted(data=(rows, y, private)).transform(rows).dtype == returned


def test_other_columns_or_shapes_are_refused_after_fit():
    frame = pd.DataFrame(X, columns=list("abcde"))
    with pytest.raises(ValueError, match="same order"):
        fitted(data=(frame, y, private)).transform(frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match=r"fitted on rows of shape \(3, 12, 12\)"):
        fitted(data=images()).predict(images(shape=(3, 8, 8))[0])


def test_rows_too_large_for_the_network_are_named():
    rows = X.astype(np.float32) / 1000
    model = fitted(data=(rows, y, private))
    rows[7] = 3e38
    with pytest.raises(ValueError, match=r"first at positions \[7\]"):
        model.transform(rows)


def test_refits_and_clones_start_afresh(reference):
    model = fitted(data=(X[:, :2], y % 2, y))
    with pytest.raises(NotFittedError):
        clone(model).predict(X[:, :2])
    assert_array_equal(model.fit(X, y, sensitive_features=private).transform(X), reference)


def test_two_fits_with_one_module_leave_it_untouched():
    module = nn.Sequential(nn.Linear(5, 7), nn.BatchNorm1d(7))
    before = {key: value.clone() for key, value in module.state_dict().items()}
    assert_array_equal(fitted(module).transform(X), fitted(module).transform(X))
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)
    assert module.training


def test_a_last_batch_of_one_row():
    model = fitted(nn.BatchNorm1d(5), batch_size=len(X) - 1)
    assert model.transform(X[:1]).shape == (1, 5)


def test_a_memory_too_large_is_refused_before_it_is_allocated():
    wide = nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Upsample(size=300_000))
    with pytest.raises(ValueError, match=r"would take 2\.6 GiB.*Merge classes"):
        fitted(
            wide,
            data=(X, (np.arange(96) % 48).astype(str), np.arange(96) // 2),
            sensitive_type="categorical",
        )


@pytest.mark.parametrize("encoder", ["mlp", "small_conv"])
def test_lazy_images_give_what_arrays_give(encoder):
    pixels, *labels = images()
    lazy = ImageArray(CountingSource(pixels))
    model = fitted(encoder, data=(lazy, *labels), validation_fraction=0.25)
    eager = fitted(encoder, data=(pixels, *labels), validation_fraction=0.25)
    assert_array_equal(model.transform(lazy), eager.transform(pixels))


def test_workers_read_the_same_batches():
    pixels, *labels = images()
    data = (ImageArray(pixels), *labels)
    alone, helped = (fitted("small_conv", data=data, num_workers=n, max_epochs=1) for n in (0, 1))
    assert pickle.dumps(alone.transform(pixels)) == pickle.dumps(helped.transform(pixels))


def test_grey_byte_images_need_no_channel_axis():
    pixels, *labels = images(shape=(12, 12))
    pixels = (pixels * 255).astype(np.uint8)
    flat, deep = (
        fitted("small_conv", data=(p, *labels)).transform(p) for p in (pixels, pixels[:, None])
    )
    assert_array_equal(flat, deep)


def test_unusable_images_are_explained():
    pixels, *labels = images()
    with pytest.raises(ValueError, match="channels last"):
        fitted("small_conv", data=(pixels.transpose(0, 2, 3, 1), *labels))
    with pytest.raises(ValueError, match="takes images"):
        fitted("small_conv")
    with pytest.raises(TypeError, match="ImageArray"):
        fitted(data=(torch.utils.data.TensorDataset(torch.tensor(pixels)), *labels))
    pixels[5, 0, 0, 0] = np.nan
    with pytest.raises(ValueError, match=r"NaN or infinity, in the images at positions \[5\]"):
        fitted("small_conv", data=(ImageArray(pixels), *labels))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("encoder", "vgg"),
        ("encoder", nn.Linear),
        ("gamma", -1),
        ("gamma", np.nan),
        ("gamma_mem", "high"),
        ("beta", 0),
        ("balance", "yes"),
        ("oversample", 2),
        ("max_epochs", 0),
        ("batch_size", 0.5),
        ("optimizer", "lion"),
        ("lr", np.inf),
        ("schedule", "cosine"),
        ("validation_fraction", 1),
        ("callbacks", [print]),
        ("checkpoint", __file__),
        ("device", "gpu"),
        ("sensitive_type", "ordinal"),
        ("weights", {}),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must be"):
        quick(**{name: value}).fit(X, y, sensitive_features=private)


def test_whole_numbers_that_seldom_repeat_are_a_quantity_and_are_refused():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), rng.integers(100, 300, 200)
    with pytest.raises(ValueError, match="UtilityDesensitizer"):
        fitted(data=(X, y, np.arange(200) % 2))
