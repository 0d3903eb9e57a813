import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC

import privsub
from privsub import CertifiedDesensitizer, GeneralDesensitizer, RDCADesensitizer
from privsub.desensitizers._general import recipe as sample
from tests.helpers import leaky_table

X, Y, PRIVATE = leaky_table(200, 8)


def quick(**parameters):
    return GeneralDesensitizer(**{"n_steps": 5, "random_state": 0} | parameters)


def trained(**parameters):
    return GeneralDesensitizer(**{"n_steps": 200, "random_state": 0} | parameters)


def released(rows=X, private=PRIVATE, **parameters):
    return quick(**parameters).fit_transform(rows, sensitive_features=private)


def speakers(n_rows=1800, n_speakers=4, seed=0):
    """Each speaker says four words in a way of their own, in columns of unlike units."""
    rng = np.random.default_rng(seed)
    word = rng.integers(4, size=n_rows)
    speaker = rng.permutation(np.arange(n_rows) % n_speakers)
    rows = 1.5 * rng.normal(size=(4, 24))[word] + rng.normal(size=(n_speakers, 24))[speaker]
    rows += 0.7 * rng.normal(size=(n_speakers, 4, 24))[speaker, word]
    rows += 0.7 * rng.normal(size=rows.shape)
    return rows * 10 ** rng.uniform(-3, 3, 24), word, speaker


def read(Z, label):
    """The best score of attackers who train and are tested on the second half of the rows."""
    models = [SVC(C=10), KNeighborsClassifier()]
    if label.dtype.kind == "f":
        models = [KNeighborsRegressor(15)]
    train, test = np.array_split(np.arange(len(Z) // 2, len(Z)), 2)
    return max(
        model.fit(view[train], label[train]).score(view[test], label[test])
        for model in models
        for view in (Z, scale(Z))
    )


def hidden_by(model, rows, private, **fit):
    """The output for all rows, of a model fitted on the first half."""
    half = len(rows) // 2
    return model.fit(rows[:half], sensitive_features=private[:half], **fit).transform(rows)


def test_it_hides_what_rdca_leaves_and_keeps_a_label_that_it_never_saw():
    rows, word, speaker = speakers()
    assert read(hidden_by(RDCADesensitizer(), scale(rows), speaker), speaker) > 0.8
    Z = hidden_by(trained(), rows, speaker)
    assert read(Z, speaker) < 0.35
    assert read(Z, word) > 0.95


def test_it_hides_a_label_that_is_only_in_the_spread():
    rng = np.random.default_rng(0)
    private = rng.integers(2, size=2400)
    factors = rng.normal(size=(2400, 4))
    factors[:, 2:] *= np.where(private, 1.0, 0.2)[:, None]
    rows = np.repeat(factors, 2, axis=1) + 0.05 * rng.normal(size=(2400, 8))
    assert read(rows, private) > 0.8
    Z = hidden_by(trained(n_components=2, n_steps=300), rows, private)
    assert read(Z, private) < 0.58
    assert read(Z, factors[:, 0]) > 0.7


def test_it_hides_a_quantity_and_classes_at_once():
    rows, word, speaker = speakers()
    rng = np.random.default_rng(1)
    age = rng.uniform(-1, 1, len(rows))
    rows = scale(rows) + np.column_stack([age, np.cos(3 * age)]) @ rng.normal(size=(2, 24))
    assert min(read(rows, age), read(rows, speaker)) > 0.8
    Z = hidden_by(trained(), rows, pd.DataFrame({"age": age, "speaker": speaker}))
    assert read(Z, age) < 0.1
    assert read(Z, speaker) < 0.38
    assert read(Z, word) > 0.9


def test_identities_of_a_few_rows_each_are_hidden_with_a_warning():
    rng = np.random.default_rng(0)
    person = np.tile(np.arange(100), 8)
    word = rng.integers(3, size=800)
    rows = 1.5 * rng.normal(size=(3, 24))[word] + rng.normal(size=(100, 24))[person]
    rows += 0.3 * rng.normal(size=rows.shape)
    assert read(rows, person) > 0.5
    with pytest.warns(UserWarning, match="100 of the 100 classes .* fewer than 5 training rows"):
        Z = hidden_by(trained(sensitive_type="categorical"), rows, person)
    assert read(Z, person) < 0.1
    assert read(Z, word) > 0.95


@pytest.mark.filterwarnings("ignore:.*(unknown|missing)")
def test_a_label_known_for_a_third_of_the_rows_is_mostly_hidden_in_all():
    rows, word, speaker = speakers()
    assert read(rows, speaker) > 0.8
    partly = np.where(np.random.default_rng(0).random(len(rows)) < 1 / 3, speaker, np.nan)
    Z = hidden_by(trained(), rows, partly)
    assert read(Z, speaker) < 0.55  # 75 known rows a class match it less well than 225
    assert read(Z, word) > 0.95


def test_a_row_of_no_weight_is_left_out_and_the_weights_scale_does_not_count():
    weights = np.where(np.arange(200) < 150, 7.0, 0.0)
    weighted = quick().fit(X, sensitive_features=PRIVATE, sample_weight=weights)
    shorter = quick().fit(X[:150], sensitive_features=PRIVATE[:150])
    assert_allclose(weighted.transform(X), shorter.transform(X), atol=1e-4)


def test_weights_decide_whose_structure_is_kept():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=800)
    side = np.arange(800) % 2
    # The factor lies in the first two columns on one side, and in the last two on the other.
    rows = factor[:, None] * np.repeat(np.eye(2), 2, axis=1)[side]
    rows += 0.5 * rng.normal(size=rows.shape)
    private = rng.integers(2, size=800)
    for heavy in (0, 1):
        model = trained(n_components=1, strength=0.05)
        model.fit(rows, sensitive_features=private, sample_weight=np.where(side == heavy, 20, 1))
        code = model.transform(rows)[:, 0]
        kept = [abs(np.corrcoef(code[side == s], factor[side == s])[0, 1]) for s in (0, 1)]
        assert kept[heavy] > 0.8 > 0.5 > kept[1 - heavy]


def test_a_wide_code_is_white_and_hides_the_label():
    rng = np.random.default_rng(0)
    private = rng.integers(2, size=3000)
    rows = rng.normal(size=(3000, 60))
    rows[:, :6] = (rows[:, :6] + 0.3) * np.where(private, 2.0, 0.5)[:, None]
    assert read(rows, private) > 0.8
    Z = hidden_by(trained(n_components=33), rows, private)
    assert read(Z, private) < 0.6
    assert_allclose(np.cov(Z[:1500].T), np.eye(33), atol=0.02)


def test_it_is_certified_without_a_utility_label():
    rows, word, speaker = speakers()
    model = CertifiedDesensitizer(trained(), n_cells=4, random_state=0)
    Z = model.fit(rows, sensitive_features=speaker).transform(rows)
    assert model.certificate_.bound < 0.4
    assert read(Z, word) > 0.95


def test_leakage_falls_with_strength_to_near_chance():
    rows, _, speaker = speakers()
    leakage = [
        read(hidden_by(trained(strength=strength), rows, speaker), speaker)
        for strength in (0, 0.6, 8)
    ]
    assert leakage[0] > leakage[1] + 0.1 > leakage[2] + 0.2
    assert leakage[2] < 0.31


def test_strength_zero_gives_principal_components():
    rows = np.sin(X)  # so that nothing is clipped
    private = np.arange(200) % 2
    components = PCA(3).fit_transform(StandardScaler().fit_transform(rows))
    Z = released(rows, private, strength=0, n_components=3)
    assert_allclose(np.abs(np.corrcoef(Z.T, components.T)[:3, 3:]), np.eye(3), atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "parameters", "width", "n_prototypes"),
    [
        ((300, 60), {}, 8, 75),
        ((300, 6), {}, 3, 75),
        ((30, 80), {}, 8, 7),
        ((3000, 30), {}, 12, 512),
        ((300, 60), {"strength": 0}, 33, 0),
        ((300, 60), {"strength": 5}, 8, 3),
        ((300, 60), {"n_components": 40}, 40, 0),
        ((300, 60), {"n_prototypes": None}, 8, 0),
        ((300, 60), {"n_prototypes": 9}, 8, 9),
    ],
)
def test_sizes_follow_the_data_and_the_parameters(shape, parameters, width, n_prototypes):
    rows, _, private = leaky_table(*shape)
    model = quick(**parameters).fit(rows, sensitive_features=private)
    assert model.transform(rows).shape == (len(rows), width)
    assert model.n_components_ == width
    # Those that would stand for one or two rows are left out.
    assert n_prototypes / 2 <= model.n_prototypes_ <= n_prototypes


def test_y_is_never_read_and_a_seed_fixes_the_result():
    assert_array_equal(quick().fit_transform(X, object(), sensitive_features=PRIVATE), released())
    assert not np.allclose(released(random_state=1), released())


def test_units_and_constant_columns_change_nothing():
    odd = np.column_stack([X * np.logspace(-6, 6, 8), np.full(200, 0.1)])
    odd[:, 7] += 1e9
    assert_allclose(released(odd), released(), atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "private"),
    [
        ([[0, 1], [2, 2], [2, 0]], [0, 1, 1]),
        ([[0, 0], [1e-7, 0], [0, 0]], [0, 1, 1]),
        (np.hstack([X, X]), np.arange(200) == 0),
        (leaky_table(40, 1600)[0], PRIVATE[:40]),
    ],
    ids=["three rows", "a tiny column", "a class of one row", "wide"],
)
@pytest.mark.filterwarnings("ignore:.*training rows, too few")
def test_awkward_tables_give_finite_output(rows, private):
    assert np.isfinite(released(rows, private)).all()


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, sparse.csr_array, torch.tensor, lambda X: da.from_array(X, chunks=(70, 3))],
    ids=["pandas", "sparse", "tensor", "dask"],
)
def test_every_container_gives_the_same_result(convert):
    assert_allclose(np.asarray(released(convert(X))), released(), atol=1e-5)


def test_a_tensor_stays_a_tensor_under_array_api_dispatch():
    model = quick().fit(X, sensitive_features=PRIVATE)
    with config_context(array_api_dispatch=True):
        Z = model.transform(torch.tensor(X, dtype=torch.float32))
    assert Z.dtype == torch.float32
    assert_allclose(Z.numpy(), model.transform(X), atol=1e-3)


def test_a_sample_keeps_a_rare_class_and_stands_for_all_the_rows():
    weights = np.where(np.arange(50_000) < 20, 500.0, 1.0)
    rows, new = sample.draw_rows(weights, 1000, np.random.default_rng(0))
    assert len(set(rows)) == 1000
    assert set(range(20)) < set(rows)
    assert new.sum() == pytest.approx(weights.sum(), rel=0.1)


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", (500, 500))
    released()  # so that imports are not counted
    peaks = []
    for n_rows in (4000, 16_000):
        rows, _, private = leaky_table(n_rows, 200)
        tracemalloc.start()
        quick().fit(rows, sensitive_features=private)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.1 * rows.nbytes


def test_a_bad_value_is_found_outside_the_sample_too(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", (10, 10))
    rows = X.copy()
    rows[77, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        released(rows)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"strength": -1}, "strength must be"),
        ({"n_components": 0}, "n_components must be"),
        ({"n_components": 9}, "more than the 8 direction"),
        ({"n_prototypes": 1}, "n_prototypes must be"),
        ({"n_steps": 0}, "n_steps must be"),
        ({"progress": "yes"}, "progress must be"),
        ({"device": "abacus"}, "device must be"),
        ({"device": "cuda:99"}, "PyTorch sees"),
    ],
)
def test_a_bad_parameter_is_refused_and_leaves_no_model(parameters, message):
    model = quick().fit(X, sensitive_features=PRIVATE).set_params(**parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(X, sensitive_features=PRIVATE)
    assert not hasattr(model, "n_components_")


@pytest.mark.parametrize(
    ("rows", "message"), [(0 * X + 0.1, "Every column of X is constant"), (X * 1e200, "overflow")]
)
def test_a_table_that_cannot_be_scaled_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        released(rows)


def test_a_loss_that_turns_nan_is_an_error(monkeypatch):
    monkeypatch.setattr("privsub.desensitizers._general.training._LEARNING_RATE", 1e30)
    with pytest.raises(ValueError, match="turned NaN"):
        released()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_torch_state_is_neither_read_nor_changed(mode):
    expected = released()
    state = torch.get_rng_state()
    with mode(), torch.autocast("cpu"):
        assert_array_equal(released(), expected)
    assert torch.equal(torch.get_rng_state(), state)


def test_the_progress_bar_shows_when_asked(capsys):
    released()
    assert not capsys.readouterr().err
    released(progress=True)
    assert "Training" in capsys.readouterr().err


def test_it_saves_with_skops():
    model = quick().fit(X, sensitive_features=PRIVATE)
    loaded = skops.io.loads(skops.io.dumps(model), trusted=["privsub.GeneralDesensitizer"])
    assert_array_equal(loaded.transform(X), model.transform(X))


WITHOUT_TORCH = """
import pickle, sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        if name == "torch":
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
model, X, private, expected = pickle.load(sys.stdin.buffer)
assert abs(model.transform(X) - expected).max() < 1e-9
model.fit(X, sensitive_features=private)
"""


def test_without_torch_a_model_transforms_and_fit_names_the_extra():
    model = quick().fit(X, sensitive_features=PRIVATE)
    assert b"privsub." not in pickle.dumps(model)
    found = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH],
        input=pickle.dumps((model, X, PRIVATE, model.transform(X))),
        capture_output=True,
        cwd=Path(privsub.__file__).parents[1],
    )
    assert b'pip install ".[torch]"' in found.stderr.splitlines()[-1], found.stderr


@pytest.mark.cuda
def test_it_trains_on_a_gpu_and_transforms_in_numpy():
    rows, word, speaker = speakers()
    Z = hidden_by(trained(device="cuda"), rows, speaker)
    assert isinstance(Z, np.ndarray)
    assert read(Z, speaker) < 0.35 < 0.8 < read(rows, speaker)
    assert read(Z, word) > 0.95
