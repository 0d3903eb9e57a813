import numpy as np
import pytest
import torch
from torch.testing import assert_close

from privsub.deep import DisPLoss, TanhNormalize

T, P, D = 4, 3, 5


def batch(n_rows, seed, dtype=torch.float64):
    random = torch.Generator().manual_seed(seed)
    v_hat = TanhNormalize()(torch.randn(n_rows, D, generator=random, dtype=dtype))
    return v_hat, *(torch.randint(n, (n_rows,), generator=random) for n in (T, P))


def equations(memory, v_hat, target, private, beta):
    """Equations 4 to 7 as plain loops. ``memory`` is updated in place."""
    rows = range(len(v_hat))
    for t in range(T):
        for p in range(P):
            if cell := [v_hat[i] for i in rows if target[i] == t and private[i] == p]:
                memory[t, p] = (1 - beta) * memory[t, p] + beta * sum(cell) / len(cell)
    r_mem = r_batch = 0.0
    for i in rows:
        for t in range(T):
            if t != target[i]:
                r_mem += abs(v_hat[i] @ memory[t, private[i]]) / (len(rows) * (T - 1))
        partners = [j for j in rows if private[j] == private[i] and target[j] != target[i]]
        for j in partners:
            r_batch += abs(v_hat[i] @ v_hat[j]) / (len(rows) * len(partners))
    return r_mem, r_batch


@pytest.mark.parametrize("beta", [0.1, 0.7, 1.0])
def test_matches_the_equations_over_a_run_of_batches(beta):
    penalty, memory = DisPLoss(T, P, D, beta=beta).double(), np.zeros((T, P, D))
    for seed, n_rows in enumerate([30, 5, 1, 2, 17]):
        data = batch(n_rows, seed)
        expected = equations(memory, *(part.numpy() for part in data), beta)
        np.testing.assert_allclose(torch.stack(penalty(*data)), expected, atol=1e-12)
        np.testing.assert_allclose(penalty.memory, memory, atol=1e-12)


def test_features_that_name_the_private_class_can_have_no_penalty():
    _, target, private = batch(200, 0)
    one_axis_for_each_cell = torch.eye(T * P)[target * P + private]
    assert DisPLoss(T, P, T * P)(one_axis_for_each_cell, target, private) == (0, 0)
    # These say nothing of the private class, and cost the most.
    constant = torch.eye(T * P)[torch.zeros_like(target)]
    terms = DisPLoss(T, P, T * P, beta=1)(constant, target, private)
    assert [term.item() for term in terms] == pytest.approx([1, 1])


def test_gradients_match_finite_differences():
    penalty = DisPLoss(T, P, D).double()
    penalty(*batch(40, 0))
    v, target, private = batch(8, 1)
    penalty.eval()
    assert torch.autograd.gradcheck(
        lambda v: penalty(TanhNormalize()(v), target, private), v.requires_grad_()
    )


def test_no_gradient_passes_through_the_memory():
    penalty = DisPLoss(T, P, D).double()
    v_hat, *labels = batch(20, 0)
    v_hat.requires_grad_()
    in_training = torch.autograd.grad(penalty(v_hat, *labels)[0], v_hat)
    assert_close(in_training, torch.autograd.grad(penalty.eval()(v_hat, *labels)[0], v_hat))
    assert not penalty.memory.requires_grad


def test_two_calls_can_share_one_backward_pass():
    penalty = DisPLoss(T, P, D).double()
    v_hat, *labels = batch(20, 0)
    v_hat.requires_grad_()
    (sum(penalty(v_hat, *labels)) + sum(penalty(v_hat, *labels))).backward()
    assert v_hat.grad.abs().sum() > 0


def test_memory_is_a_buffer_that_evaluation_leaves_alone():
    penalty = DisPLoss(T, P, D).eval()
    r_mem, r_batch = penalty(*batch(20, 0))
    assert list(penalty.state_dict()) == ["memory"]
    assert not list(penalty.parameters())
    assert not penalty.memory.any()
    assert r_mem == 0 < r_batch


@pytest.mark.parametrize("n_targets", [1, 3])
def test_rows_without_a_partner_add_zero(n_targets):
    v_hat = batch(6, 0)[0].requires_grad_()
    codes = torch.arange(6) % n_targets
    terms = DisPLoss(n_targets, 3, D)(v_hat, codes, codes)
    sum(terms).backward()
    assert terms == (0, 0)
    assert not v_hat.grad.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_computed_in_float32(dtype):
    v, *labels = batch(300, 0, torch.float32)
    v = torch.cat([torch.zeros(1, D), v[1:]]).to(dtype)
    expected = DisPLoss(T, P, D)(TanhNormalize()(v.float()), *labels)
    penalty = DisPLoss(T, P, D)
    with torch.autocast("cpu", dtype):
        found = penalty(TanhNormalize()(v), *labels)
    assert_close(found, expected, rtol=0, atol=0)
    assert penalty.memory.dtype == torch.float32


def test_an_overflowed_batch_does_not_poison_the_memory():
    penalty = DisPLoss(T, P, D)
    v_hat, *labels = batch(20, 0)
    penalty(v_hat * torch.nan, *labels)
    assert torch.stack(penalty(v_hat, *labels)).isfinite().all()


def test_compiles_to_one_graph():
    data = batch(20, 0, torch.float32)
    compiled = torch.compile(DisPLoss(T, P, D), fullgraph=True, backend="eager")
    assert_close(compiled(*data), DisPLoss(T, P, D)(*data))


def test_normalisation_is_tanh_over_its_norm():
    v = torch.tensor([[3.0, -0.5], [0.0, 0.0]], requires_grad=True)
    v_hat = TanhNormalize()(v)
    v_hat.sum().backward()
    assert_close(v_hat[0], v[0].tanh() / v[0].tanh().norm())
    assert not v_hat[1].any()
    assert v.grad.isfinite().all()


def test_bad_arguments_are_refused_and_leave_the_memory():
    penalty = DisPLoss(T, P, D)
    v_hat, target, private = batch(9, 0)
    with pytest.raises(ValueError, match=r"v_hat must have the shape \(n_rows, 5\)"):
        penalty(v_hat[:, :2], target, private)
    with pytest.raises(ValueError, match="target must hold one integer class"):
        penalty(v_hat, target.float(), private)
    with pytest.raises(ValueError, match="private must hold one integer class"):
        penalty(v_hat, target, private[:, None])
    with pytest.raises(ValueError, match="must hold classes from 0 to"):
        penalty(v_hat, target, private + P)
    with pytest.raises(ValueError, match="beta"):
        DisPLoss(T, P, D, beta=0)
    with pytest.raises(ValueError, match="n_private"):
        DisPLoss(T, 0, D)
    assert not penalty.memory.any()
