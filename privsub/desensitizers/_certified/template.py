"""The estimator that a ``CertifiedDesensitizer`` fits, and how it reads the labels."""

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from privsub._compose.routing import nested_parts
from privsub._input.containers import take_rows
from privsub._input.types import Data, LabelKinds
from privsub.desensitizers._certified.wrapped import is_numeric_table
from privsub.desensitizers._utility import UtilityDesensitizer
from privsub.preprocessing._encoder import TableEncoder

_KINDS = ("sensitive_type", "utility_type")


def to_fit(wrapper: BaseEstimator, X: Data) -> BaseEstimator | None:
    """None where the search's own models can read ``X`` as it is."""
    inner = wrapper.desensitizer
    if inner is None and wrapper.max_leakage is not None:
        return None if is_numeric_table(take_rows(X, slice(50))) else TableEncoder()
    if inner is not None and not hasattr(inner, "get_params"):
        return inner
    inner = UtilityDesensitizer() if inner is None else clone(inner)
    graded = wrapper.n_cells is not None or wrapper.max_leakage is not None
    for part in _unfitted_parts(inner):
        # Cells that grade a class need an output that is not snapped.
        if graded and isinstance(part, UtilityDesensitizer) and part.margin == "auto":
            part.set_params(margin=None)
        for name in _KINDS:
            if getattr(part, name, None) == "auto":
                part.set_params(**{name: getattr(wrapper, name)})
    return inner


def label_kinds(wrapper: BaseEstimator, parameter: str) -> LabelKinds:
    """As the wrapper says, or else as the wrapped estimator reads the label."""
    for part in nested_parts(wrapper)[:1] + nested_parts(wrapper.desensitizer):
        kinds: LabelKinds = getattr(part, parameter, "auto")
        if kinds != "auto":
            return kinds
    if parameter == "utility_type" and hasattr(inner := wrapper.desensitizer, "__sklearn_tags__"):
        if is_classifier(inner):
            return "categorical"
        if is_regressor(inner):
            return "continuous"
    return "auto"


def _unfitted_parts(estimator: BaseEstimator) -> list[BaseEstimator]:
    """A clone shares what is frozen with the user's own estimator, which must not change."""
    parts = (part for part in nested_parts(estimator) if not isinstance(part, FrozenEstimator))
    return [part for part in parts if not any(n[-1] == "_" for n in vars(part))]
