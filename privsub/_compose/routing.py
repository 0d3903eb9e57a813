"""Getting labels, groups and weights to every estimator inside another that can take them.

scikit-learn's metadata routing is a global setting, and an audit must work with it on or off. So a
clone is asked what each step inside it can take, and is handed just that.
"""

import copy
import warnings
from collections.abc import Collection, Mapping
from itertools import product

from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from privsub._input.label_checks import UnknownLabelWarning
from privsub._input.types import Column, Data
from privsub._persistence.fitting import seeded_clone
from privsub.base import BaseDesensitizer


def outermost(value: object) -> list[BaseEstimator]:
    """The estimators in ``value``, each once, and not those inside them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return list({id(part): part for item in value for part in outermost(item)}.values())
    if isinstance(value, type):
        return []
    if hasattr(type(value), "fit"):
        return [value]
    # CalibratedClassifierCV keeps each copy in a holder that is no estimator itself.
    return outermost(getattr(value, "__dict__", {}).get("estimator", ()))


def nested_parts(estimator: BaseEstimator | None) -> list[BaseEstimator]:
    """The estimator and all estimators inside it, the fitted copies that it holds included."""
    if not hasattr(type(estimator), "fit"):
        return []
    inner = outermost(getattr(estimator, "__dict__", {}))
    return [estimator, *(part for one in inner for part in nested_parts(one))]


def requests_of(part: BaseEstimator) -> dict[str, bool | str | None]:
    """What an estimator's own ``fit`` can be handed: asked for, declined, unset, or by an alias."""
    if not hasattr(type(part), "set_fit_request"):
        return {}
    # A meta-estimator's own method describes its inner steps, so this is the base class's.
    return dict(BaseEstimator.get_metadata_routing(part).fit.requests)


def fit_clone(
    estimator: BaseEstimator,
    X: Data,
    y: Column,
    seed: int,
    metadata: Mapping[str, Column],
    only_on_request: Collection[str] = (),
) -> BaseEstimator:
    """Fit a clone, handing each piece of metadata to whatever inside can take it.

    This works whether or not the user has turned metadata routing on.
    """
    estimator = seeded_clone(estimator, seed)
    if isinstance(estimator, Pipeline) and _is_fairlearns(estimator[-1]) and len(estimator) > 1:
        head = fit_clone(estimator[:-1], X, y, seed, metadata, only_on_request)
        last = fit_clone(estimator[-1], head.transform(X), y, seed, metadata)
        return estimator.set_params(steps=[*head.steps, (estimator.steps[-1][0], last)])
    if _is_fairlearns(estimator):
        return estimator.fit(X, y, sensitive_features=metadata["sensitive_features"]) or estimator
    given = {name: value for name, value in metadata.items() if value is not None}
    with config_context(enable_metadata_routing=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", UnknownLabelWarning)  # The caller has given it once.
        added: set[str] = set()
        is_weighted = "sample_weight" in given and any(map(_is_search, nested_parts(estimator)))
        for part in nested_parts(estimator):
            before = set(vars(part))
            _set_requests(part, given, only_on_request)
            if is_weighted:
                _weigh_scores(part)
            added |= set(vars(part)) - before
            _drop_scorers_aliases(part, given)
        own = requests_of(estimator)
        aliases = {
            name: alias for name, alias in own.items() if isinstance(alias, str) and alias in given
        }
        wanted = set(get_routing_for_object(estimator).consumes("fit", given)) - set(
            aliases.values()
        )
        wanted |= {name for name in given if name not in own and has_fit_parameter(estimator, name)}
        estimator.fit(
            X, y, **{name: given[aliases.get(name, name)] for name in {*wanted, *aliases}}
        )
    # A stored request refers back to its estimator, which skops cannot save.
    for part, name in product(nested_parts(estimator), added):
        vars(part).pop(name, None)
    return estimator


def _is_fairlearns(part: object) -> bool:
    """Its reductions take the label through ``**kwargs``, which no request can reach."""
    return any(cls.__module__.startswith("fairlearn.reductions") for cls in type(part).__mro__)


def _is_search(part: BaseEstimator) -> bool:
    return hasattr(part, "refit") and hasattr(part, "scoring") and hasattr(part, "estimator")


def _weigh_scores(part: BaseEstimator) -> None:
    """A search that is fitted with weights scores with them, as it does without routing."""

    def weighted(scoring: object) -> object:
        scorer = copy.deepcopy(get_scorer(scoring))
        if hasattr(scorer, "set_score_request") and _leaves_weights_open(scorer):
            return scorer.set_score_request(sample_weight=True)
        return scorer

    if hasattr(type(part), "set_score_request") and _leaves_weights_open(part):
        part.set_score_request(sample_weight=True)
    if _is_search(part) and (scoring := part.scoring) is not None:
        if isinstance(scoring, str) or callable(scoring):
            part.scoring = weighted(scoring)
        else:
            named = scoring if isinstance(scoring, Mapping) else {name: name for name in scoring}
            part.scoring = {name: weighted(one) for name, one in named.items()}


def _leaves_weights_open(scorer: object) -> bool:
    routing = (
        BaseEstimator.get_metadata_routing(scorer)
        if isinstance(scorer, BaseEstimator)
        else get_routing_for_object(scorer)
    )
    return routing.score.requests.get("sample_weight", False) is None


def _set_requests(
    part: BaseEstimator, given: Collection[str], only_on_request: Collection[str]
) -> None:
    """Ask for the metadata by its plain names, except where the user has declined it."""
    changes = {}
    for name, request in requests_of(part).items():
        if name not in given or request is True or request in given:
            continue
        # For a desensitizer, declining the weights is only the default.
        by_default = name == "sample_weight" and isinstance(part, BaseDesensitizer)
        if by_default and not has_fit_parameter(part, name):
            continue
        if request is not False or by_default:
            changes[name] = name not in only_on_request
    if changes:
        part.set_fit_request(**changes)


def _drop_scorers_aliases(search: BaseEstimator, given: Collection[str]) -> None:
    """A search's scorer may know the label by another name too."""
    scoring = getattr(search, "scoring", None)
    for scorer in scoring.values() if isinstance(scoring, Mapping) else [scoring]:
        if isinstance(scorer, BaseEstimator) and hasattr(scorer, "set_score_request"):
            requests = get_routing_for_object(scorer).score.requests
            aliased = [name for name in given if isinstance(requests.get(name), str)]
            scorer.set_score_request(**dict.fromkeys(aliased, True))
