"""One label, split into a utility label and a private one."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from privsub._input.labels import read_labels
from privsub._input.types import Column


def split_label(
    y: Column, private_classes: Iterable[Hashable], *, rest: Hashable = None
) -> tuple[Column, Column]:
    """Split one label's classes into those to predict and those to hide.

    This is the split-label problem of the RDCA paper. Each label keeps its own classes and
    merges all others into one class, the rest. So the utility label always shows whether a row
    is in some private class; what can be hidden is which one.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The classes, as numbers or strings.
    private_classes : iterable
        The classes to hide.
    rest : scalar, optional
        The name of the merged class. By default -1 for numbers and ``"rest"`` for strings.

    Returns
    -------
    utility, private : ndarray of shape (n_samples,)
        The two labels. They are Series with the index of ``y`` if that is a pandas object.

    Examples
    --------
    >>> from privsub.datasets import split_label
    >>> utility, private = split_label([0, 1, 8, 9], private_classes=[8, 9])
    >>> utility.tolist(), private.tolist()
    ([0, 1, -1, -1], [-1, -1, 8, 9])
    """
    label, *others = read_labels(y, argument="y", label_type="categorical")
    if others:
        raise ValueError(f"y must be one column of classes; got {1 + len(others)} columns.")
    if isinstance(private_classes, str) or not isinstance(private_classes, Iterable):
        private_classes = [private_classes]
    classes = np.asarray(label.classes).tolist()
    hidden = [c.item() if isinstance(c, np.generic) else c for c in private_classes]
    if unknown := [name for name in hidden if name not in classes]:
        raise ValueError(
            f"private_classes has {unknown}, which y does not hold; its classes are {classes[:30]}."
        )
    is_private = np.array([name in hidden for name in classes])
    if is_private.all() or not is_private.any():
        raise ValueError(
            f"private_classes must name some, but not all, of the classes {classes[:30]}; "
            f"got {hidden}."
        )
    is_text = any(isinstance(name, str) for name in classes)
    if rest is None:
        rest = "rest" if is_text else -1
    if rest in classes or isinstance(rest, str) != is_text:
        raise ValueError(
            f"The merged class cannot be called {rest!r}. Pass as rest= "
            f"{'a string' if is_text else 'a number'} that is not a class of y."
        )
    names = np.array([*classes, rest])
    in_private = is_private[label.values]
    utility = names[np.where(in_private, len(classes), label.values)]
    private = names[np.where(in_private, label.values, len(classes))]
    if isinstance(y, pd.Series | pd.DataFrame):
        return (
            pd.Series(utility, index=y.index, name="utility"),
            pd.Series(private, index=y.index, name="private"),
        )
    return utility, private
