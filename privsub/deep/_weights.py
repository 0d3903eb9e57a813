"""Reading pretrained weights from a file or from the Hugging Face Hub."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from privsub._system.optional import require

Weights = str | os.PathLike[str] | None

_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# Left by DataParallel, and by saving the state of one of privsub's torchvision encoders.
_WRAPPERS = re.compile(r"^(module\.|network\.)+")
# torchvision's DenseNet files write "norm.1" for the layer "norm1".
_OLD_DENSENET_KEY = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")


def load_weights(module: nn.Module, weights: Weights, *, head: str | None = None) -> nn.Module:
    """Fill ``module`` from ``weights``. A torchvision network names the ``head`` to leave out."""
    if weights is None:
        return module
    state = _read(_locate(weights))
    if head is not None:
        state = {_OLD_DENSENET_KEY.sub(r"\1\2", _WRAPPERS.sub("", k)): v for k, v in state.items()}
        state = {key: value for key, value in state.items() if not key.startswith(f"{head}.")}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        raise ValueError(
            f"weights={str(weights)!r} do not fit this encoder; choose the encoder that they "
            f"were saved from. {str(error)[:400]}"
        ) from error
    return module


def _locate(weights: str | os.PathLike[str]) -> Path:
    if not isinstance(weights, str | os.PathLike):
        raise TypeError(
            f"weights must be a path or the name of a model; got a {type(weights).__name__}. "
            "Save a state_dict with torch.save, and pass its path."
        )
    path = Path(weights).expanduser()
    if path.is_file():
        return path
    if (path / "model.safetensors").is_file():
        return path / "model.safetensors"
    if not isinstance(weights, str) or path.suffix in _SUFFIXES or not _HUB_NAME.fullmatch(weights):
        raise ValueError(
            f"weights={str(weights)!r} is not a file. Pass the path of a state_dict, or a "
            "repository on the Hugging Face Hub, such as 'timm/resnet18.a1_in1k'."
        )
    hub = require("huggingface_hub", extra="torch")
    try:
        return Path(hub.hf_hub_download(weights, "model.safetensors"))
    except Exception as error:
        raise OSError(
            f"weights={weights!r} is not a file, and its model.safetensors could not be fetched "
            f"from the Hugging Face Hub ({type(error).__name__}). Check the name and the "
            "network, or download that file and pass its path."
        ) from error


def _read(path: Path) -> dict[str, Tensor]:
    safetensors = path.suffix == ".safetensors" and require("safetensors.torch", extra="torch")
    problem = f"{path} holds no state_dict. Save one with torch.save(module.state_dict(), path)."
    try:
        if safetensors:
            return safetensors.load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise ValueError(f"{problem} If it was downloaded, it may be truncated.") from error
    if isinstance(state, Mapping):
        state = state.get("state_dict", state)
    if not (isinstance(state, Mapping) and all(isinstance(v, Tensor) for v in state.values())):
        raise ValueError(problem)
    return dict(state)
