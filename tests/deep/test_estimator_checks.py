import numpy as np
import pytest
from sklearn.utils import estimator_checks
from torch import nn

from privsub import DisPNet
from privsub._labels import count_rows
from privsub.deep import FrozenEncoder


class LabelledDisPNet(DisPNet):
    """scikit-learn's checks know nothing of a private label, so this supplies one."""

    def fit(self, X, y):
        try:
            private = np.arange(count_rows(X)) % 2
        except TypeError:
            private = None
        return super().fit(X, y, sensitive_features=private)


@estimator_checks.parametrize_with_checks(
    [LabelledDisPNet(max_epochs=3, batch_size=32, lr=0.01), FrozenEncoder(nn.Tanh())]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_set_output_transform,
    ],
)
def test_feature_name_checks(check):
    check("LabelledDisPNet", LabelledDisPNet(max_epochs=1))
