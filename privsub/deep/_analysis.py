"""The DisP paper's account of how much a biased classifier's answers say of the private class."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import entr

from privsub._input.containers import to_host
from privsub._input.labels import read_labels
from privsub._input.parameters import check_choice
from privsub._input.types import Array, Data
from privsub._persistence.versions import public


@public("privsub.deep")
def private_target_information(rho: ArrayLike, *, n_classes: int = 10) -> Array:
    """How much the private class says of the target, by the DisP paper's equation 13.

    It is their mutual information. Each of ``n_classes`` equally likely targets has a private class
    of its own, as each digit of biased MNIST has a colour. Logarithms have the base ``n_classes``,
    so the result runs from 0, at ``rho = 1 / n_classes``, to 1.

    Parameters
    ----------
    rho : float or array-like
        The probability that a row has its target's own private class.
    n_classes : int, default=10
        The number of targets, and of private classes.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> from privsub.deep import private_target_information
    >>> private_target_information([0.1, 0.99, 1.0]).round(3)
    array([0.   , 0.966, 1.   ])
    """
    if n_classes < 2:
        raise ValueError(f"n_classes must be at least 2; got {n_classes!r}.")
    share = _probability(rho, "rho")
    conditional_entropy = entr(share) + (n_classes - 1) * entr((1 - share) / (n_classes - 1))
    return np.maximum(1 - conditional_entropy / np.log(n_classes), 0)


@public("privsub.deep")
def private_prediction_information(rho: ArrayLike, b: ArrayLike, *, n_classes: int = 10) -> Array:
    """How much a prediction says of the private class, by the DisP paper's equation 15.

    It is their mutual information. The classifier is right wherever a row has its target's own
    private class. On any other row it names the target with probability ``b``, and otherwise
    follows the private class.

    Parameters
    ----------
    rho : float or array-like
        The probability that a row has its target's own private class.
    b : float or array-like
        The tendency: 1 ignores the private class, and 0 always follows it.
    n_classes : int, default=10
        The number of targets and of private classes, and the base of the logarithms.

    Returns
    -------
    float or ndarray
        From 0 to 1, with ``rho`` and ``b`` broadcast together.

    Examples
    --------
    >>> from privsub.deep import private_prediction_information
    >>> private_prediction_information(0.1, [0.0, 0.9, 1.0]).round(3)
    array([1.   , 0.016, 0.   ])
    """
    agreement = 1 - _probability(b, "b") * (1 - _probability(rho, "rho"))
    return private_target_information(agreement, n_classes=n_classes)


@public("privsub.deep")
def estimate_tendency(
    y_true: Data,
    y_pred: Data,
    *,
    sensitive_features: Data,
    among: Literal["errors", "conflicts"] = "errors",
) -> float:
    """How seldom a classifier follows the private class, which the DisP paper calls ``b``.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        The targets and the predictions, on rows where the two labels are independent.
    sensitive_features : array-like of shape (n_rows,)
        The private classes, each named as the target that it went with in training.
    among : {"errors", "conflicts"}, default="errors"
        - ``"errors"``: the share of wrong predictions that do not name the private class. Ten
          classes and a classifier that ignores them give 0.9, as in the paper's Table II.
        - ``"conflicts"``: of the rows whose two labels differ and whose prediction is one of
          them, the share where it is the target. This is the ``b`` of
          :func:`private_prediction_information`.

    Returns
    -------
    float
        From 0 to 1, or NaN where there is no such row.

    Examples
    --------
    >>> from privsub.deep import estimate_tendency
    >>> estimate_tendency([0, 1, 2, 3], [0, 1, 3, 1], sensitive_features=[1, 0, 3, 2])
    0.5
    """
    check_choice("among", among, ("errors", "conflicts"))
    given = {"y_true": y_true, "y_pred": y_pred, "sensitive_features": sensitive_features}
    target, predicted, private = (_classes(data, y_true, name) for name, data in given.items())
    if not set(private) & set(target):
        raise ValueError(
            "sensitive_features and y_true share no class. Name each private class as the "
            "target that it went with in training."
        )
    right, follows = predicted == target, predicted == private
    counted = ~right if among == "errors" else right != follows
    return float(1 - follows[counted].mean()) if counted.any() else float("nan")


def _classes(data: Data, y_true: Data, argument: str) -> Array:
    label, *others = read_labels(data, y_true, argument=argument, label_type="categorical")
    if others:
        raise ValueError(f"{argument} must be one column; got {1 + len(others)}.")
    return np.asarray(label.classes, dtype=object)[label.values]


def _probability(value: ArrayLike, name: str) -> NDArray[np.float64]:
    array = np.asarray(to_host(value), dtype=np.float64)
    if not ((array >= 0) & (array <= 1)).all():
        raise ValueError(f"{name} must lie between 0 and 1; got {value!r}.")
    return array
