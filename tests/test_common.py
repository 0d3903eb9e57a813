"""What holds for every estimator that needs no torch."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import privsub
from privsub import attacks
from privsub._labels import count_rows


def alternating(X):
    try:
        return np.arange(count_rows(X)) % 2
    except (TypeError, IndexError):
        return [0, 1]


class Labelled:
    """Supplies the private label that scikit-learn's checks know nothing of."""

    def fit(self, X, y=None, sensitive_features=None):
        return super().fit(X, y, sensitive_features=alternating(X))


class LabelledRDCADesensitizer(Labelled, privsub.RDCADesensitizer):
    def partial_fit(self, X, y=None):
        return super().partial_fit(X, y, sensitive_features=alternating(X))


class LabelledUtilityDesensitizer(Labelled, privsub.UtilityDesensitizer):
    pass


class LabelledCertifiedDesensitizer(Labelled, privsub.CertifiedDesensitizer):
    pass


ESTIMATORS = [
    privsub.RDCA(),
    privsub.NoDesensitizer(),
    LabelledRDCADesensitizer(),
    LabelledRDCADesensitizer(output="features"),
    LabelledUtilityDesensitizer(n_fourier=100, random_state=0),
    LabelledCertifiedDesensitizer(random_state=0),
    attacks.SVMAttack("linear", cv=2),
    attacks.MLPAttack((32,), max_epochs=6),
    attacks.DBSCANAttack(),
]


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
