import numpy as np
import pytest
import sklearn
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone

from privsub import (
    RDCA,
    CertifiedDesensitizer,
    NoDesensitizer,
    PrivacyAttackScorer,
    RDCADesensitizer,
    UtilityDesensitizer,
)
from tests.helpers import leaky_table

MODELS = [
    RDCA(),
    RDCADesensitizer(),
    RDCADesensitizer(output="features"),
    UtilityDesensitizer(n_fourier=100, random_state=0),
]


def fit(model, X, y, private):
    return clone(model).fit(
        X, y, **({} if isinstance(model, RDCA) else {"sensitive_features": private})
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(300, 12), (30, 80)], ids=str)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_tensors_stay_on_their_device_and_give_numpys_answer(model, shape, dtype, device):
    X, y, private = leaky_table(*shape)
    expected = fit(model, X + 10, y, private).transform(X + 10)
    rows = torch.tensor(X + 10, dtype=dtype, device=device, requires_grad=True)
    labels = [torch.tensor(label, device=device) for label in (y, private)]
    with sklearn.config_context(array_api_dispatch=True):
        fitted = fit(model, rows, *labels)
        Z = fitted.transform(rows)
    assert (Z.dtype, Z.device) == (dtype, rows.device)
    tolerance = 1e-8 if dtype == torch.float64 else 5e-3
    assert_allclose(Z.cpu(), expected, atol=tolerance)
    assert_allclose(fitted.transform(X + 10), expected, atol=tolerance)


def test_the_fit_brings_only_summaries_to_the_host(monkeypatch):
    X, _, private = leaky_table(5000)
    moved, real = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda self: moved.append(self.numel()) or real(self))
    with sklearn.config_context(array_api_dispatch=True):
        RDCADesensitizer().fit_transform(torch.tensor(X), sensitive_features=private)
    assert 0 < sum(moved) < X.size / 10


def test_without_dispatch_a_tensor_is_read_as_an_array():
    X, _, private = leaky_table()
    assert isinstance(
        RDCADesensitizer().fit_transform(torch.tensor(X), sensitive_features=private), np.ndarray
    )


@pytest.mark.parametrize("dispatch", [False, True])
@pytest.mark.parametrize(
    "model", [*MODELS, NoDesensitizer(), CertifiedDesensitizer(random_state=0)], ids=repr
)
def test_bfloat16_is_read_as_float32(model, dispatch):
    X, y, private = leaky_table()
    half = torch.tensor(X).bfloat16()
    with sklearn.config_context(array_api_dispatch=dispatch):
        found, expected = (
            np.asarray(fit(model, x, y, private).transform(x)) for x in (half, half.float())
        )
    assert found.dtype == np.float32
    assert_allclose(found, expected)


def test_a_tensor_gets_the_score_of_its_values():
    X, _, private = leaky_table(400, 60)
    hide = RDCADesensitizer(ridge=0).fit(X[:250], sensitive_features=private[:250])
    scorer = PrivacyAttackScorer("knn")
    scores = [
        scorer(hide, x, sensitive_features=private[250:]) for x in (X[250:], torch.tensor(X[250:]))
    ]
    assert scores[0] == scores[1]


def test_nan_in_a_tensor_is_refused():
    X, _, private = leaky_table()
    X[5, 5] = np.nan
    with sklearn.config_context(array_api_dispatch=True), pytest.raises(ValueError, match="NaN"):
        RDCADesensitizer().fit(torch.tensor(X), sensitive_features=private)
