"""Named sets of DisPNet's parameters."""

from typing import Any, Literal

from privsub.deep._augment import RandomWarp

Preset = Literal["biased_mnist", "celeba", "sfr", "biased_mnist_cpu", "biased_mnist_balanced"]

# For reproduction, and not for a release: the paper's penalty alone hides nothing.
_PAPER: dict[str, object] = {
    "gamma_hide": 0,
    "optimizer": "sgd",
    "lr": 0.1,
    "momentum": 0.9,
    "logit_scale": 1.0,
}
# The paper names neither momentum nor a late cut for this one; its authors' code has both.
_BIASED_MNIST: dict[str, object] = _PAPER | {
    "weight_decay": 1e-4,
    "batch_size": 100,
    "schedule": "step",
    "max_epochs": 50,
}
# The paper trains until the learning rate is too small; max_epochs is only a backstop.
_UNTIL_PLATEAU: dict[str, object] = _PAPER | {
    "schedule": "plateau",
    "min_lr": 1e-3,
    "max_epochs": 1000,
}

PRESETS: dict[Preset, dict[str, Any]] = {
    "biased_mnist": {**_BIASED_MNIST, "encoder": "conv"},
    "celeba": {
        **_UNTIL_PLATEAU,
        "encoder": "resnet18",
        "weight_decay": 1e-5,
        "batch_size": 100,
        "patience": 10,
        "validation_fraction": 0.11,
    },
    "sfr": {
        **_UNTIL_PLATEAU,
        "encoder": "densenet121",
        "weight_decay": 1e-4,
        "batch_size": 16,
        "patience": 5,
        "validation_fraction": 0.057,
    },
    # A strided network learns the few off-colour images by heart unless they are warped. The
    # warps and the decay were chosen together, on held-out images.
    "biased_mnist_cpu": {
        **_BIASED_MNIST,
        "encoder": "conv_strided",
        "weight_decay": 3e-5,
        "augment": RandomWarp(degrees=10, stretch=0.125, shear=0.15, shift=0.09),
    },
    # Only one image in a hundred has another digit's colour. Strong decay and warps keep the
    # network from learning those few by heart.
    "biased_mnist_balanced": {
        "encoder": "medium_conv",
        "batch_size": 100,
        "max_epochs": 16,
        "lr": 5e-3,
        "weight_decay": 0.3,
        "balance": True,
        "oversample": 0.5,
        "augment": RandomWarp(degrees=20, stretch=0.25, shear=0.3, shift=0.1),
    },
}
