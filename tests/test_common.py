"""What holds for every public estimator."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import privsub
from privsub._input.containers import count_rows
from tests.estimators import all_estimators


def alternating(X):
    try:
        return np.arange(count_rows(X)) % 2
    except (TypeError, IndexError):
        return [0, 1]


def of_the_row(X):
    """A label that follows a row into any batch, for a ``transform`` that needs it."""
    try:
        return np.nan_to_num(np.asarray(X, dtype=np.float32)[:, 0]) > 0.5
    except (TypeError, ValueError, IndexError):
        return alternating(X)


def labelled(model):
    """The model as a subclass that supplies the private label, of which the checks know nothing."""
    cls = type(model)
    if not isinstance(model, privsub.BaseDesensitizer):
        return model

    def fit(self, X, y=None, sensitive_features=None):
        return cls.fit(self, X, y, sensitive_features=alternating(X))

    def partial_fit(self, X, y=None):
        return cls.partial_fit(self, X, y, sensitive_features=alternating(X))

    def transform(self, X, sensitive_features=None):
        return cls.transform(self, X, sensitive_features=of_the_row(X) * 1)

    def fit_transform(self, X, y=None, sensitive_features=None):
        return self.fit(X, y).transform(X)

    def own_fit_transform(self, X, y=None, sensitive_features=None):
        return cls.fit_transform(self, X, y, sensitive_features=alternating(X))

    methods = {f.__name__: f for f in (fit, partial_fit) if hasattr(cls, f.__name__)}
    if cls is privsub.TableDesensitizer:
        methods |= {"transform": transform, "fit_transform": fit_transform}
    if cls is privsub.CertifiedDesensitizer:
        methods["fit_transform"] = own_fit_transform
    name = f"Labelled{cls.__name__}"
    # The checks pickle it, so it has to be a member of this module.
    subclass = globals().setdefault(name, type(name, (cls,), {**methods, "__module__": __name__}))
    return subclass(**model.get_params(deep=False))


ESTIMATORS = [labelled(model) for model in all_estimators()]


def test_the_estimators_are_found():
    names = {type(model).__name__.removeprefix("Labelled") for model in ESTIMATORS}
    assert {"RDCA", "UtilityDesensitizer", "SVMAttack"} < names


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
    ],
)
@pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if hasattr(e, "transform")], ids=repr)
def test_names_and_frames(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)
