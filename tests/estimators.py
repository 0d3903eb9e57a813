"""Every public estimator, found by looking, so that a new one meets the common tests unasked."""

import importlib
import importlib.util
import inspect

from sklearn.base import BaseEstimator

import privsub

HAS_TORCH = importlib.util.find_spec("torch") is not None

# Whichever of these an estimator takes makes its fit quick.
_QUICK = {"n_fourier": 100, "hidden_layer_sizes": (32,), "cv": 2, "random_state": 0}
# Settings that only one class needs. Each entry of a list is tested.
_SETTINGS = {
    "RDCADesensitizer": [{}, {"output": "features"}],
    "GeneralDesensitizer": [{"n_steps": 3, "n_prototypes": 8}, {"output": "features"}],
    "SVMAttack": [{"kernel": "linear"}],
    "MLPAttack": [{"max_epochs": 6}],
    "DisPNet": [{"max_epochs": 3, "batch_size": 32, "lr": 0.01}],
}
_FIT_WITH_TORCH = {"GeneralDesensitizer"}


def public_classes():
    for name in ("privsub", "privsub.attacks", *(["privsub.deep"] if HAS_TORCH else [])):
        module = importlib.import_module(name)
        for found in (getattr(module, member) for member in module.__all__):
            is_estimator = inspect.isclass(found) and issubclass(found, BaseEstimator)
            if not (is_estimator and hasattr(found, "fit")):
                continue
            if HAS_TORCH or found.__name__ not in _FIT_WITH_TORCH:
                yield found


def all_estimators():
    """An unfitted, quick instance of each."""
    for cls in public_classes():
        accepted = inspect.signature(cls).parameters
        quick = {name: value for name, value in _QUICK.items() if name in accepted}
        if cls.__name__ == "FrozenEncoder":
            quick["encoder"] = importlib.import_module("torch.nn").Tanh()
        for settings in _SETTINGS.get(cls.__name__, [{}]):
            yield cls(**quick | settings)


def all_desensitizers():
    return [model for model in all_estimators() if isinstance(model, privsub.BaseDesensitizer)]
