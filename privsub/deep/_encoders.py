"""The networks that map a row to the bottleneck, and their pretrained weights.

An image encoder can end in two ways. The DisP paper pools the output of a ReLU and then applies a
tanh, so no feature is negative and classes become orthogonal by being sparse. The other way puts
the tanh before the pooling, which gives features of both signs.
"""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from privsub._input.parameters import check_choice
from privsub._persistence.versions import public
from privsub._utils.errors import require
from privsub.deep._own_modules import copied

# --------------------------------------------------------------------------------------------------
# Reading pretrained weights from a file or from the Hugging Face Hub.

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


Activation = Literal["tanh", "relu"]

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_TORCHVISION_HEADS = {"resnet18": "fc", "densenet121": "classifier"}
# The width, kernel size and stride of each layer.
_CONVOLUTIONS = {
    "conv": ((16, 7, 1), (32, 7, 1), (64, 7, 1), (128, 7, 1)),
    "conv_strided": ((16, 7, 2), (32, 5, 2), (64, 5, 2), (128, 3, 1)),
    "conv_lite": ((16, 5, 2), (32, 3, 2), (64, 3, 2), (128, 3, 1)),
    "small_conv": ((16, 5, 2), (32, 3, 2), (64, 3, 2), (128, 3, 2)),
    "medium_conv": ((16, 5, 2), (32, 3, 1), (48, 3, 2), (64, 3, 2), (128, 3, 2)),
}

ENCODERS = ("mlp", *_CONVOLUTIONS, *_TORCHVISION_HEADS)


@public("privsub.deep")
def make_encoder(
    name: str,
    input_shape: Sequence[int],
    *,
    weights: Weights = None,
    activation: Activation = "tanh",
) -> nn.Module:
    """Build one of the encoders that :class:`~privsub.DisPNet` knows by name.

    Parameters
    ----------
    name : str
        - ``"mlp"``: one hidden layer of 256 units and 64 outputs, for standardised tables.
        - ``"conv"``: the DisP paper's four 7 x 7 convolutions, with 128 outputs. It needs a GPU.
        - ``"conv_strided"``: the same widths, with strides and smaller later kernels, for CPUs.
        - ``"conv_lite"``: smaller kernels and a narrow view, quick to take a colour shortcut.
        - ``"small_conv"``: four small strided convolutions, with 128 outputs, for CPUs.
        - ``"medium_conv"``: five of them, more accurate and about half as fast.
        - ``"resnet18"``, ``"densenet121"``: torchvision's networks up to their last pooling,
          with 512 and 1,024 outputs. They take grey or RGB images in [0, 1], and apply
          ImageNet's mean and standard deviation themselves.
    input_shape : sequence of int
        The shape of one row: ``(n_features,)``, ``(n_channels, height, width)``, or
        ``(height, width)`` for grey images.
    weights : str or path, default=None
        A file with a ``state_dict`` (safetensors or ``torch.save``), a repository on the
        Hugging Face Hub such as ``"timm/resnet18.a1_in1k"``, or torchvision's
        ``"IMAGENET1K_V1"``. By default the weights are random.
    activation : {"tanh", "relu"}, default="tanh"
        What comes before an image encoder's last pooling; ``"mlp"`` has neither. ``"relu"`` is
        the DisP paper's, and gives a pretrained network's ordinary features. Follow it with
        :class:`TanhNormalize`. After ``"tanh"``, only scale the features to norm 1.

    Returns
    -------
    torch.nn.Module
        It maps a batch to a tensor of shape ``(n_rows, n_outputs)``.

    Examples
    --------
    >>> import torch
    >>> from privsub.deep import make_encoder
    >>> make_encoder("small_conv", (3, 28, 28))(torch.zeros(5, 3, 28, 28)).shape
    torch.Size([5, 128])
    """
    if name not in ENCODERS:
        raise ValueError(f"encoder must be one of {ENCODERS} or a torch.nn.Module; got {name!r}.")
    check_choice("activation", activation, get_args(Activation))
    encoder: nn.Module
    if name == "mlp":
        encoder = MLPEncoder(math.prod(input_shape))
    elif name in _TORCHVISION_HEADS:
        if (n_channels := _count_channels(name, input_shape)) not in (1, 3):
            raise ValueError(
                f"The encoder {name!r} takes grey or RGB images, and X has {n_channels} "
                "channels. Keep one or three of them, or use encoder='small_conv'."
            )
        return TorchvisionEncoder(name, weights, activation)
    else:
        encoder = ConvEncoder(_count_channels(name, input_shape), _CONVOLUTIONS[name], activation)
    return load_weights(encoder, weights)


def fresh_encoder(
    encoder: str | nn.Module, input_shape: Sequence[int], weights: Weights, activation: Activation
) -> nn.Module:
    """Build a named encoder, or copy the user's module so that theirs never changes."""
    if isinstance(encoder, nn.Module):
        return load_weights(copied(encoder).to(torch.float32), weights)
    if not isinstance(encoder, str):
        raise TypeError(
            f"encoder must be one of {ENCODERS} or an instance of torch.nn.Module; "
            f"got {encoder!r}. If it is a class, call it first."
        )
    return make_encoder(encoder, input_shape, weights=weights, activation=activation)


def ends_in_tanh(encoder: nn.Module) -> bool:
    """Whether the bottleneck's tanh is inside ``encoder``, and so must not be applied again."""
    return isinstance(encoder, ConvEncoder | TorchvisionEncoder) and encoder.activation == "tanh"


def count_ids(encoder: nn.Module, input_shape: Sequence[int], device: torch.device) -> int:
    """How many token ids the encoder takes: 0 unless it has an embedding, and refuses floats."""
    tables = (x for x in encoder.modules() if isinstance(x, nn.Embedding | nn.EmbeddingBag))
    if n_ids := max((table.num_embeddings for table in tables), default=0):
        with suppress(ValueError):
            output_width(encoder, input_shape, device)
            return 0
    return n_ids


def output_width(
    encoder: nn.Module, input_shape: Sequence[int], device: torch.device, *, of_ids: bool = False
) -> int:
    """The number of values that ``encoder`` gives for a row.

    This moves it to ``device``, since it may run nowhere else, and sizes its lazy layers.
    """
    encoder.to(device).eval()
    try:
        with torch.no_grad(), device:
            output = encoder(
                torch.zeros(2, *input_shape, device=device, dtype=torch.long if of_ids else None)
            )
    except RuntimeError as error:
        raise ValueError(
            f"The encoder cannot read rows of shape {tuple(input_shape)}: {error} "
            "Reshape or resize X, or choose an encoder that fits it."
        ) from error
    if not isinstance(output, Tensor) or output.ndim < 2 or len(output) != 2:
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise TypeError(
            "encoder must return one tensor of shape (n_rows, n_features); for 2 rows it "
            f"returned {found}. Wrap it in a module that picks out the features."
        )
    return output[0].numel()


def _count_channels(name: str, input_shape: Sequence[int]) -> int:
    if len(input_shape) not in (2, 3):
        raise ValueError(
            f"The encoder {name!r} takes images, of shape (n_rows, n_channels, height, width), "
            f"and X has rows of shape {tuple(input_shape)}. Reshape X, or use encoder='mlp'."
        )
    if len(input_shape) == 2:
        return 1
    if input_shape[2] <= 4 < input_shape[0]:
        raise ValueError(
            f"X has images of shape {tuple(input_shape)}, which seem to have their channels "
            "last. Put them first: X.transpose(0, 3, 1, 2)."
        )
    return input_shape[0]


def _channels_last(images: Tensor) -> Tensor:
    images = images[:, None] if images.ndim == 3 else images
    return images.contiguous(memory_format=torch.channels_last)


def _average(maps: Tensor) -> Tensor:
    """Each channel's mean over its positions, if it has any.

    PyTorch's own pooling sends its gradient back with the channels first, and the batch
    normalisation before it then takes many times as long on a CPU.
    """
    n_rows, n_channels, *sides = maps.shape
    return maps.movedim(1, -1).reshape(n_rows, math.prod(sides), n_channels).mean(dim=1)


def _with_channels_last(module: nn.Module) -> None:
    module.to(memory_format=torch.channels_last)


@public("privsub.deep")
class MLPEncoder(nn.Module):
    """The ``"mlp"`` encoder; :func:`make_encoder` builds it."""

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(n_features, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, 64)
        )

    def forward(self, rows: Tensor) -> Tensor:
        """Encode a batch."""
        return self.layers(rows)


@public("privsub.deep")
class ConvEncoder(nn.Module):
    """Convolutions and a global average; :func:`make_encoder` builds them."""

    # A module that was pickled whole in format 1 has no such attribute of its own.
    activation: Activation = "relu"

    def __init__(
        self,
        n_channels: int,
        shapes: Sequence[tuple[int, int, int]],
        activation: Activation = "tanh",
    ) -> None:
        super().__init__()
        self.activation = activation
        self.layers = nn.Sequential()
        for width, size, stride in shapes:
            convolution = nn.Conv2d(n_channels, width, size, stride, size // 2, bias=False)
            nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="relu")
            self.layers.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
            n_channels = width
        if activation == "tanh":
            self.layers[-1] = nn.Tanh()
        _with_channels_last(self)

    def forward(self, images: Tensor) -> Tensor:
        """Encode a batch."""
        return _average(self.layers(_channels_last(images)))


@public("privsub.deep")
class TorchvisionEncoder(nn.Module):
    """The ``"resnet18"`` and ``"densenet121"`` encoders; :func:`make_encoder` builds them."""

    mean: Tensor
    std: Tensor
    # A module that was pickled whole in format 1 has no such attribute of its own.
    activation: Activation = "relu"

    def __init__(self, name: str, weights: Weights = None, activation: Activation = "tanh") -> None:
        super().__init__()
        self.activation = activation
        models = require("torchvision.models", extra="torch")
        official = weights in ("DEFAULT", "IMAGENET1K_V1")
        self.network = models.get_model(name, weights=weights if official else None)
        head = _TORCHVISION_HEADS[name]
        setattr(self.network, head, nn.Identity())
        if not official:
            load_weights(self.network, weights, head=head)
        for key, values in (("mean", _IMAGENET_MEAN), ("std", _IMAGENET_STD)):
            self.register_buffer(key, torch.tensor(values).view(3, 1, 1), persistent=False)
        _with_channels_last(self)

    def forward(self, images: Tensor) -> Tensor:
        """Encode a batch; a grey image is broadcast to three channels."""
        images = _channels_last((_channels_last(images) - self.mean) / self.std)
        if self.activation == "relu":
            return self.network(images)
        return _average(self._before_last_relu(images).tanh())

    def _before_last_relu(self, images: Tensor) -> Tensor:
        network = self.network
        if hasattr(network, "features"):  # DenseNet applies its last ReLU outside of this part.
            return network.features(images)
        # ResNet's last block uses one ReLU module twice, so that cannot simply be swapped.
        blocks = [*network.layer1, *network.layer2, *network.layer3, *network.layer4]
        last = blocks.pop()
        maps = network.maxpool(network.relu(network.bn1(network.conv1(images))))
        for block in blocks:
            maps = block(maps)
        return maps + last.bn2(last.conv2(last.relu(last.bn1(last.conv1(maps)))))
