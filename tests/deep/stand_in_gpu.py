"""A second device for machines that have only a CPU.

PyTorch tells ``cpu:0`` from ``cpu``, but gives it no memory of its own. Here it gets some: a
tensor there is a shell around an ordinary one. As on a GPU, NumPy cannot read it, and it does not
combine with a tensor of the host. Since its type is still "cpu", autograd, generators and fused
optimisers all run, so a whole network trains on it. It says nothing of CUDA's kernels.
"""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("cpu:0")
HOST = torch.device("cpu")
# A GPU also takes its indices from the host.
_TAKE_HOST_TENSORS = ("index", "index_put", "index_put_", "_index_put_impl_")
# The host cannot go on from these until a GPU has caught up with it.
_WAIT = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "_linalg_check_errors")

# What the stand-in has done so far: "operations", "waits" and "uploads".
COUNTS = Counter()


def _count(operator, args, kwargs):
    name = operator.overloadpacket.__name__
    masks = name == "index" and any(i is not None and i.dtype == torch.bool for i in args[1])
    COUNTS["waits"] += name in _WAIT or masks or kwargs.get("device") == HOST
    COUNTS["operations"] += not (operator.is_view or name == "_unsafe_view")


class Resident(torch.Tensor):
    """A tensor on the stand-in."""

    is_cpu = False
    is_cuda = True  # which is what skorch asks, before it hands a tensor to NumPy
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, content):
        shell = cls._make_wrapper_subclass(
            cls,
            content.shape,
            strides=content.stride(),
            storage_offset=content.storage_offset(),
            dtype=content.dtype,
            device=DEVICE,
        )
        shell.content = content
        return shell

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        strays = [leaf for leaf in tree_leaves((args, kwargs)) if _is_on_host(leaf) and leaf.ndim]
        indexes = name in _TAKE_HOST_TENSORS and isinstance(args[0], cls)
        if strays and not indexes and name != "copy_":
            raise RuntimeError(f"{name} got tensors on two devices, {DEVICE} and {HOST}.")
        _count(operator, args, kwargs)
        inner_args, inner_kwargs = tree_map_only(cls, lambda shell: shell.content, (args, kwargs))
        result = operator(*inner_args, **inner_kwargs)
        if kwargs.get("device") == HOST or result is None:
            return result
        if name == "copy_":
            return args[0]
        result = tree_map_only(torch.Tensor, cls, result)
        return return_and_correct_aliasing(operator, args, kwargs, result)

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"NumPy cannot read a tensor on {DEVICE}. Copy it to the host first.")
        return self.content.numpy(force=True)

    def tolist(self):
        COUNTS["waits"] += 1
        return self.content.tolist()

    def __repr__(self):
        return f"{self.content!r} on {DEVICE}"

    def __reduce_ex__(self, protocol):
        return self.content.detach().__reduce_ex__(protocol)


def _is_on_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, Resident)


def _names_the_stand_in(value):
    if isinstance(value, Resident):
        return True
    return isinstance(value, str | torch.device) and str(value) == str(DEVICE)


class _Upload(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return Resident(tensor.detach().clone())

    @staticmethod
    def backward(context, gradient):
        return gradient.cpu()


class _Placement(TorchFunctionMode):
    """Puts on the stand-in what is made for it, or sent to it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        places = [kwargs.get("device"), *(args[1:2] if function is torch.Tensor.to else ())]
        if _is_on_host(result) and any(map(_names_the_stand_in, places)):
            if kwargs.get("requires_grad"):
                return Resident(result.detach()).requires_grad_()
            return _Upload.apply(result)
        return result


class _InnerPlacement(TorchDispatchMode):
    """Does the same for the tensors that PyTorch's own C++ makes, as in a backward pass."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        is_misplaced = _is_on_host(result) and kwargs.get("device") == DEVICE
        if not is_misplaced:
            return result
        COUNTS["uploads" if operator is torch.ops.aten._to_copy.default else "operations"] += 1
        return Resident(result)


@contextmanager
def stand_in_gpu():
    """Within this block, ``device=`` and ``to`` can name the device that it gives."""
    # A parameter cannot change its class in place, so a module that moves must get new ones.
    before = torch.__future__.get_overwrite_module_params_on_conversion()
    torch.__future__.set_overwrite_module_params_on_conversion(True)
    try:
        with _Placement(), _InnerPlacement():
            yield DEVICE
    finally:
        torch.__future__.set_overwrite_module_params_on_conversion(before)


def counts_per_step(train, n_steps=4):
    """What one more step adds, where ``train(n)`` takes ``n`` steps. Set-up cancels out."""
    totals = []
    for n in (n_steps, 2 * n_steps):
        COUNTS.clear()
        train(n)
        totals.append(COUNTS.copy())
    names = ("operations", "waits", "uploads")
    return {name: (totals[1][name] - totals[0][name]) / n_steps for name in names}
