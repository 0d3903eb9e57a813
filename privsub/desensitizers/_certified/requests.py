"""Passing metadata on to the wrapped steps that have asked for it."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from privsub._compose.routing import nested_parts, requests_of
from privsub._input.containers import count_rows, shape_of, take_rows
from privsub._input.types import Column, Index
from privsub.base import BaseDesensitizer


class _Request(NamedTuple):
    parameter: str
    key: str  # the name that it is asked for by: the parameter's own, or an alias
    by_desensitizer: bool


class InnerRequests:
    """What the steps inside a wrapped estimator have asked for, in so many words."""

    def __init__(self, wrapped: BaseEstimator | None) -> None:
        self._requests = [
            _Request(
                name,
                request if isinstance(request, str) else name,
                isinstance(part, BaseDesensitizer),
            )
            for part in nested_parts(wrapped)
            for name, request in requests_of(part).items()
            if request is True or isinstance(request, str)
        ]

    def added_to(self, own: MetadataRequest) -> MetadataRequest:
        """The wrapper's own request, with these too.

        A router would also pass on the steps' unset requests, and so fail for weights that are
        meant for a later step of a Pipeline.
        """
        both = copy.deepcopy(own)
        for parameter, key, _ in self._requests:
            if key != parameter or not both.fit.requests.get(parameter):
                both.fit.add_request(param=key, alias=True)
        return both

    def check(self, params: Mapping[str, Column]) -> None:
        """Refuse what nothing has asked for, which is usually a misspelt argument."""
        if unknown := set(params) - {request.key for request in self._requests}:
            raise TypeError(
                f"CertifiedDesensitizer.fit got the unexpected argument(s) {sorted(unknown)}, "
                "which no wrapped step has asked for with set_fit_request."
            )

    def aliased(self, parameter: str, params: Mapping[str, Column]) -> Column:
        """What the wrapped desensitizer gets for ``parameter`` under another name, or None."""
        for request in self._requests:
            if request.parameter == parameter and request.key in params and request.by_desensitizer:
                return params[request.key]
        return None

    def weights_are_not_for(self, wrapper: BaseEstimator) -> bool:
        """Whether routing brought weights only because, say, a wrapped scaler asked for them."""
        if not get_config()["enable_metadata_routing"] or requests_of(wrapper)["sample_weight"]:
            return False
        askers = [request for request in self._requests if request.parameter == "sample_weight"]
        return bool(askers) and not any(request.by_desensitizer for request in askers)


def for_rows(value: Column, rows: Index, n_rows: int) -> Column:
    """As in scikit-learn, metadata is sliced only if it has an entry for each row."""
    is_single = value is None or isinstance(value, str | dict) or not shape_of(value)
    return value if is_single or count_rows(value) != n_rows else take_rows(value, rows)
