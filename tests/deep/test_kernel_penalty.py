import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from privsub.deep._kernel_penalty import dependence, label_kernel, output_kernel, whiten

N_ROWS = 300
ONES = torch.ones(N_ROWS, dtype=torch.float64)
CLASSES = torch.arange(N_ROWS) % 3


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def plain_estimate(outputs, labels):
    return (outputs * labels).sum().sqrt()


def penalty(outputs, private, weights=ONES, estimate=dependence):
    return estimate(output_kernel(whiten(outputs, weights)), label_kernel(private, weights))


def test_whitening_gives_the_weighted_rows_unit_covariance():
    weights = normal(N_ROWS, seed=1).abs()
    white = whiten(5 + normal(N_ROWS, 3) @ (torch.eye(3) + 0.3).double(), weights)
    assert_close(weights @ white, torch.zeros(3).double())
    covariance = white.T.cov(correction=0, aweights=weights)
    assert_close(covariance, torch.eye(3).double(), atol=1e-3, rtol=0)


def test_the_plain_estimate_is_the_mean_squared_mmd_of_each_class_from_the_batch():
    private = (torch.arange(N_ROWS) % 7).clamp_max(2)
    nearness = output_kernel(normal(N_ROWS, 2) + private[:, None])
    total = 0
    for code in range(3):
        own = (private == code).double()
        gap = own / own.sum() - 1 / N_ROWS
        total += own.mean() * gap @ nearness @ gap
    found = plain_estimate(nearness, label_kernel(private, ONES))
    assert_close(found**2, total / 2)


@pytest.mark.parametrize("estimate", [dependence, plain_estimate])
@pytest.mark.parametrize("private", [CLASSES, normal(N_ROWS, seed=2)], ids=["classes", "quantity"])
def test_it_sees_a_label_in_the_spread_or_in_a_faint_direction(private, estimate):
    noise = normal(N_ROWS, 2)
    in_spread = noise * private.double().exp()[:, None]
    faint = torch.stack([noise[:, 0], 0.01 * (private + 0.3 * noise[:, 1])], dim=1)
    alike = penalty(noise, private, estimate=estimate)
    assert penalty(in_spread, private, estimate=estimate) > 2 * alike
    assert penalty(faint, private, estimate=estimate) > 2 * alike


def test_only_the_plain_estimate_rewards_a_collapse():
    labels = label_kernel(CLASSES, ONES)
    spread, collapsed = (output_kernel(size * normal(N_ROWS, 8)) for size in (1, 0.01))
    plain = [plain_estimate(kernel, labels) for kernel in (spread, collapsed)]
    assert plain[1] < 0.1 * plain[0]
    assert dependence(collapsed, labels) > 0.8 * dependence(spread, labels)


def test_a_row_of_no_weight_is_left_out():
    outputs = normal(N_ROWS, 2) + CLASSES[:, None]
    weights = (torch.arange(N_ROWS) < 200).double()
    expected = penalty(outputs[:200], CLASSES[:200], ONES[:200], estimate=plain_estimate)
    unknown = torch.where(weights > 0, CLASSES, -1)
    assert_close(penalty(outputs, unknown, weights, estimate=plain_estimate), expected)


@pytest.mark.parametrize("known", [0, 1], ids=["no label", "one class"])
def test_a_batch_with_nothing_to_compare_has_no_gradient(known):
    outputs = normal(N_ROWS, 2).requires_grad_()
    labels = label_kernel(0 * CLASSES, known * ONES)
    dependence(output_kernel(whiten(outputs, ONES)), labels).backward()
    assert not outputs.grad.any()


def test_whitening_survives_products_of_low_precision():
    """Two columns that are nearly one: rounding as TF32 does would leave no Cholesky factor."""

    class Rounds(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator is torch.ops.aten.mm.default and args[0].dtype == torch.float32:
                args = [part.half().float() for part in args]  # TF32 has as many digits
            return operator(*args, **kwargs or {})

    outputs = (normal(N_ROWS, 1) + 1e-3 * normal(N_ROWS, 8, seed=1)).float()
    expected = whiten(outputs, ONES.float())
    with Rounds():
        assert not torch.equal(outputs.T @ outputs, (outputs.T.double() @ outputs.double()).float())
        assert_close(whiten(outputs, ONES.float()), expected)


def test_a_covariance_with_no_factor_gives_nan():
    weights = torch.where(CLASSES == 0, -1.0, 1.0).double()
    assert whiten(normal(N_ROWS, 2) * (1 + 9 * (CLASSES == 0))[:, None], weights).isnan().all()
