"""Whether a fitted model holds its training rows, and so must not be handed to anyone.

A fitted desensitizer gets shipped, and so do the steps before it. An imputer or a kernel method
that keeps its rows would hand over the very data that was to be protected.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from privsub._cells import as_cell
from privsub._cells.guess import may_name_people
from privsub._compose.routing import nested_parts

_ANOTHER_MODEL = "Use a linear model or HistGradientBoosting"
_ANOTHER_KERNEL = "Use RBFSampler, whose features are random"
_CENTRES = "Use KMeans"
# The fitted attribute that marks a step which keeps rows whole, and what to use instead.
_MARKS = {
    "n_samples_fit_": _ANOTHER_MODEL,  # neighbours
    "support_vectors_": _ANOTHER_MODEL,
    "X_train_": _ANOTHER_MODEL,  # Gaussian processes
    "X_": _ANOTHER_MODEL,  # label propagation
    "X_fit_": _ANOTHER_KERNEL,  # KernelPCA and KernelRidge
    "component_indices_": _ANOTHER_KERNEL,  # Nystroem
    "embedding_": "Use PCA",
    "cluster_centers_indices_": _CENTRES,
    "core_sample_indices_": _CENTRES,
    "medoid_indices_": _CENTRES,
}
_FEW_VALUES = 20
# Where no step has counted the rows, a list of more values than this may well have one for each.
_MOST_VALUES_UNCOUNTED = 100


def check_holds_no_rows(*models: BaseEstimator) -> None:
    """Raise a ValueError that names a step, at any depth, which keeps rows or a value of each."""
    parts = [part for model in models for part in nested_parts(model)]
    counts = [
        int(np.max(vars(part)[name]))
        for part in parts
        for name in ("n_samples_seen_", "n_samples_")
        if name in vars(part)
    ]
    for part in parts:
        if reason := next(_reasons(part, min(counts, default=None)), None):
            raise ValueError(
                f"Whoever gets this model could read its training data: {type(part).__name__} "
                f"{reason}."
            )


def _reasons(part: BaseEstimator, n_rows: int | None) -> Iterator[str]:
    state = vars(part)
    if not any(name.endswith("_") for name in state):  # the template of a fitted copy
        return
    if "n_neighbors" in state and "missing_values" in state:
        yield "keeps its training rows. Use SimpleImputer"
    if "kernel" in state and type(state.get("tree_")).__name__ in ("KDTree", "BallTree"):
        yield "keeps its training rows. Use GaussianMixture"
    for mark, remedy in _MARKS.items():
        if mark in state:
            yield f"keeps training rows. {remedy}"
    _, sizes = np.unique(state.get("labels_", []), return_counts=True)
    if 1 in sizes and ("cluster_centers_" in state or "subcluster_centers_" in state):
        yield "has a cluster of one row, whose centre is that row. Use fewer clusters"

    most = _MOST_VALUES_UNCOUNTED if n_rows is None else max(_FEW_VALUES, n_rows // 2)
    if "quantiles_" in state:
        # With fewer rows than quantiles, it takes one for each row.
        lists_all = part.n_quantiles_ < part.n_quantiles
        if lists_all or _longest(list(part.quantiles_.T)) > most:
            yield f"lists nearly every training value. Set n_quantiles={_FEW_VALUES}"
    if _longest(state.get("bin_edges_", [])) > most + 1:
        yield "has a bin for nearly every training value. Use fewer bins"
    if _longest([state.get("X_thresholds_", [])]) > max(most, _MOST_VALUES_UNCOUNTED):
        yield "lists nearly every training value. Use a smooth function"
    if isinstance(state.get("categories_"), Mapping):  # TableEncoder's
        given = (state.get("use", ()), state.get("classes", ()))
        declared = [name for one in given for name in ([one] if isinstance(one, str) else one)]
        for name, categories in part.categories_.items():
            if name not in declared and _may_name_people(categories):
                yield (
                    f"lists {len(categories):,} values of column {name!r}, which look like "
                    "identifiers. Drop that column, or if they are no one's own, name it in classes"
                )
    if isinstance(state.get("categories"), str):
        for j, categories in enumerate(part.categories_):
            name = state["feature_names_in_"][j] if "feature_names_in_" in state else j
            if len(categories) > most or _may_name_people(categories):
                yield (
                    f"lists {len(categories):,} values of column {name!r}, which look like "
                    "identifiers. Drop that column, or if they are no one's own, name them in "
                    "categories="
                )
    vocabulary = state.get("vocabulary_")
    is_learnt = state.get("vocabulary") is None and state.get("min_df", 1) == 1
    if isinstance(vocabulary, Mapping) and is_learnt and len(vocabulary) > most:
        yield "lists words that only one row may have. Raise min_df, or drop that column"

    shape = (n_rows, state.get("n_features_in_"))
    # A square array may as well be a covariance, and privsub's own maps are known to hold no row.
    if shape[0] != shape[1] and type(part).__module__.partition(".")[0] != "privsub":
        for name, value in state.items():
            if getattr(value, "shape", None) == shape:
                yield f"keeps an array, {name}, with a row for each training row. Replace that step"


def _may_name_people(categories: Iterable[object]) -> bool:
    cells = [as_cell(one) for one in categories]
    return may_name_people(pd.Series(list(filter(None, cells)), dtype=object))


def _longest(columns: list[np.ndarray]) -> int:
    return max((len(np.unique(column)) for column in columns), default=0)
