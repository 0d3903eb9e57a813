"""Copying and saving a module of the user's own, which PyTorch does only for the plainest."""

import copy
from collections.abc import Iterator
from typing import Self, TypedDict, TypeVar

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn
from torch.nn.utils import parametrize

from privsub._input.types import Array
from privsub._persistence.versions import State
from privsub.deep._devices import HOST

_T = TypeVar("_T")


class SavedTensor(TypedDict):
    """One tensor, and every name that it has in a module. ``trainable`` is None for a buffer."""

    names: list[str]
    values: Array
    dtype: str
    trainable: bool | None


class SavedModule(TypedDict):
    """A module whose tensors are arrays, which load without a GPU and which skops can save."""

    skeleton: nn.Module
    tensors: list[SavedTensor]


def copied(value: _T) -> _T:
    """A deep copy, also of a module with weight normalisation or pruning.

    Those keep a weight that was computed from others, and ``deepcopy`` refuses such a tensor.
    """
    tensors = _named_tensors(value) if isinstance(value, nn.Module) else ()
    computed = {id(tensor): tensor.detach().clone() for _, tensor in tensors if not tensor.is_leaf}
    return copy.deepcopy(value, computed)


def pack_module(module: nn.Module) -> SavedModule:
    """Take a copy of ``module`` apart."""
    skeleton = copied(module)
    tensors: dict[int, SavedTensor] = {}
    for name, tensor in list(_named_tensors(skeleton)):
        if nn.parameter.is_lazy(tensor) or tensor.layout != torch.strided:
            continue
        values = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        saved: SavedTensor = {
            "names": [],
            "values": values.numpy(force=True),
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "trainable": tensor.requires_grad if isinstance(tensor, nn.Parameter) else None,
        }
        tensors.setdefault(id(tensor), saved)["names"].append(name)
        _assign(skeleton, name, None)
    for part in filter(parametrize.is_parametrized, skeleton.modules()):
        # PyTorch makes this part's class and its hook for loading on the fly, so neither pickles.
        part.__class__ = parametrize.type_before_parametrizations(part)
        part._load_state_dict_pre_hooks.clear()
    return {"skeleton": skeleton.cpu(), "tensors": list(tensors.values())}


def unpack_module(saved: SavedModule) -> nn.Module:
    """Undo ``pack_module``, on the CPU."""
    module = saved["skeleton"]
    for one in saved["tensors"]:
        # np.array copies, since joblib may hand over read-only maps.
        with torch.inference_mode(False):
            tensor = torch.from_numpy(np.array(one["values"])).to(getattr(torch, one["dtype"]))
        if one["trainable"] is not None:
            tensor = nn.Parameter(tensor, one["trainable"])
        for name in one["names"]:
            _assign(module, name, tensor)
    for part in list(filter(parametrize.is_parametrized, module.modules())):
        steps = part.get_submodule("parametrizations")
        del part.parametrizations
        for name, _ in steps.named_children():
            # Registering any parametrisation gives the part its class again.
            part.register_buffer(name, torch.zeros(1, device=HOST))
            parametrize.register_parametrization(part, name, nn.Identity())
        part.parametrizations = steps
    return module


def _named_tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(remove_duplicate=False)
    yield from module.named_buffers(remove_duplicate=False)
    for prefix, part in module.named_modules():
        for name, value in vars(part).items():
            if isinstance(value, Tensor):
                yield f"{prefix}.{name}".lstrip("."), value


def _assign(module: nn.Module, name: str, tensor: Tensor | None) -> None:
    owner, _, attribute = name.rpartition(".")
    setattr(module.get_submodule(owner), attribute, tensor)


class TakesModules(BaseEstimator):
    """An estimator that can be cloned and saved whatever modules are among its parameters."""

    def __sklearn_clone__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = {**vars(self), **{name: copied(one) for name, one in self._given_modules()}}
        return BaseEstimator.__sklearn_clone__(twin)

    def __getstate__(self) -> State:
        packed = {name: pack_module(module) for name, module in self._given_modules()}
        state = {
            name: value for name, value in super().__getstate__().items() if name not in packed
        }
        return {**state, "_modules": packed}

    def _unpack_given_modules(self) -> None:
        for name, packed in self.__dict__.pop("_modules").items():
            setattr(self, name, unpack_module(packed))

    def _given_modules(self) -> list[tuple[str, nn.Module]]:
        given = self.get_params(deep=False).items()
        return [(name, value) for name, value in given if isinstance(value, nn.Module)]
