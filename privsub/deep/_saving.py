"""A fitted net as plain data, so that a pickle depends on neither skorch nor a GPU."""

from collections.abc import Sequence
from typing import TypedDict, cast

import numpy as np
import torch
from torch import nn

from privsub._input.types import Array
from privsub.deep._devices import seeded
from privsub.deep._encoders import Activation, make_encoder
from privsub.deep._module import DisPModule, DisPObjective, Layout
from privsub.deep._net import DisPNeuralNet
from privsub.deep._own_modules import SavedModule, pack_module, unpack_module
from privsub.deep._training import inference_net

SavedEncoder = SavedModule | dict[str, Array]


class SavedNet(TypedDict):
    """The saved form of a net: the weights of each part by name."""

    encoder: SavedEncoder
    standardize: dict[str, Array]
    head: dict[str, Array]
    criterion: dict[str, Array]
    batch_size: int


def pack_encoder(encoder: nn.Module, name: str | None) -> SavedEncoder:
    """A named encoder's weights, or the user's own module."""
    return pack_module(encoder) if name is None else _to_arrays(encoder)


def unpack_encoder(
    packed: SavedEncoder, name: str | None, input_shape: Sequence[int], activation: Activation
) -> nn.Module:
    """Undo ``pack_encoder``, without downloading any weights."""
    if name is None:
        return unpack_module(cast(SavedModule, packed))
    with seeded(0):
        encoder = make_encoder(name, input_shape, activation=activation)
        return _from_arrays(encoder, cast(dict[str, Array], packed))


def pack_net(net: DisPNeuralNet, layout: Layout) -> SavedNet:
    """The weights, and the memory and prior unless they were dropped."""
    return {
        "encoder": pack_encoder(net.module_.encoder, layout["encoder"]),
        "standardize": _to_arrays(net.module_.standardize),
        "head": _to_arrays(net.module_.head),
        "criterion": _to_arrays(net.criterion_),
        "batch_size": net.batch_size,
    }


def unpack_net(packed: SavedNet, layout: Layout, input_shape: Sequence[int]) -> DisPNeuralNet:
    """Undo ``pack_net``, on the CPU."""
    encoder = unpack_encoder(
        packed["encoder"], layout["encoder"], input_shape, layout["activation"]
    )
    with seeded(0):
        module = DisPModule(encoder, layout["module"]).eval()
        _from_arrays(module.standardize, packed["standardize"])
        _from_arrays(module.head, packed["head"])
        criterion: nn.Module = nn.Identity()
        if layout["criterion"] is not None:
            criterion = _from_arrays(DisPObjective(layout["criterion"]), packed["criterion"])
        return inference_net(module, criterion, packed["batch_size"])


def _to_arrays(module: nn.Module) -> dict[str, Array]:
    return {key: tensor.cpu().numpy().copy() for key, tensor in module.state_dict().items()}


def _from_arrays(module: nn.Module, arrays: dict[str, Array]) -> nn.Module:
    # np.array copies, since joblib may hand over read-only maps.
    module.load_state_dict({key: torch.from_numpy(np.array(a)) for key, a in arrays.items()})
    return module.eval()
