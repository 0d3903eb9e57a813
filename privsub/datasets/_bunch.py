"""What the loaders share on the way in and out: checks of options, and the ``Bunch``."""

from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from privsub._input.label import MOST_GUESSED_CLASSES
from privsub._input.parameters import check_choice
from privsub._input.types import Data

PARTITIONS = ("train", "validation", "test")


def private_columns(private: Any, options: Collection[str] | None, utility: str) -> list[str]:
    """Check ``private=``, which is one name or several, and return it as a list."""
    names = list(private) if isinstance(private, list | tuple) and private else [private]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"private must be a name or a list of names; got {private!r}.")
        if options is not None:
            check_choice("private", name, options)
    if len({utility, *names}) <= len(names):
        raise ValueError(
            f"The utility label {utility!r} and private={private!r} must all be different: "
            "a label cannot be both kept and hidden."
        )
    return names


def declared(labels: pd.DataFrame, classes: Collection[str]) -> pd.Series | pd.DataFrame | None:
    """Labels that say whether they are ``classes``, if any has too many whole numbers to tell.

    An array cannot say so, and estimators would refuse it.
    """
    if not ((labels % 1 == 0).all() & (labels.nunique() > MOST_GUESSED_CLASSES)).any():
        return None
    labels = labels.astype({name: "category" for name in labels if name in classes})
    labels.attrs["continuous"] = [name for name in labels if name not in classes]
    return labels.squeeze(axis=1)


def table_bunch(
    data: Data,
    target: pd.Series,
    private: pd.Series | pd.DataFrame,
    *,
    feature_names: Sequence[str],
    as_frame: bool,
    groups: pd.Series | None = None,
    **extra: object,
) -> Bunch:
    """Gather a table and its named labels, as pandas objects or as arrays."""
    labels = {"target": target, "sensitive_features": private, "groups": groups}
    if as_frame:
        data = pd.DataFrame(data, columns=list(feature_names))
        extra["frame"] = pd.concat([data, target, private], axis=1)
    else:
        labels = {k: v if v is None else v.to_numpy(copy=True) for k, v in labels.items()}
        extra["frame"] = None
    return Bunch(data=data, **labels, feature_names=list(feature_names), **extra)


def pixel_names(height: int, width: int) -> list[str]:
    """Feature names for flattened images, in the manner of scikit-learn's digits."""
    return [f"pixel_{row}_{column}" for row in range(height) for column in range(width)]
