"""Whatever takes rows, labels or weights gives for tensors on a device what it gives for arrays."""

import numpy as np
import pytest
import sklearn
import torch
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

import privsub
from privsub import deep, plotting
from privsub.datasets import ImageArray, split_label
from tests.deep.common import fitted, images, quick, table
from tests.estimators import all_estimators

X, y, private = table(180)
PIXELS, SHADE, COLOUR = images(120, (1, 4, 4))
WEIGHTS = 1.0 + np.arange(180) % 4
GROUPS = np.arange(180) // 6


@pytest.fixture(params=[False, True], ids=["plain", "array_api"])
def same(request, gpu):
    """Check that ``call(put)`` does not depend on where ``put`` puts each array."""

    def check(call):
        expected = call(np.asarray)
        with sklearn.config_context(array_api_dispatch=request.param):
            found = call(lambda array: torch.tensor(array).to(gpu))
        assert_allclose(found.cpu() if torch.is_tensor(found) else found, expected, atol=1e-5)

    return check


def hider():
    return privsub.RDCADesensitizer().fit(X, sensitive_features=private)


def axes(n_rows, n_columns):
    return Figure().subplots(n_rows, n_columns)


@pytest.mark.parametrize(
    "estimator", list(all_estimators()), ids=lambda model: type(model).__name__
)
def test_estimators(estimator, same):
    def call(put):
        given = {"sensitive_features": private, "sample_weight": WEIGHTS}
        given = {
            key: put(value) for key, value in given.items() if has_fit_parameter(estimator, key)
        }
        model = clone(estimator).fit(put(X), put(y), **given)
        if isinstance(model, privsub.TableDesensitizer):
            return model.transform(put(X), **given)
        return (model.transform if hasattr(model, "transform") else model.predict_proba)(put(X))

    same(call)


@pytest.mark.parametrize(
    "estimator",
    [model for model in all_estimators() if hasattr(model, "score")],
    ids=lambda model: type(model).__name__,
)
def test_accuracy(estimator, same):
    given = {"sensitive_features": private} if isinstance(estimator, privsub.DisPNet) else {}
    model = clone(estimator).fit(X, y, **given)
    same(lambda put: model.score(put(X), put(y), sample_weight=put(WEIGHTS)))


def test_labels_gathered_into_a_list(same):
    def call(put):
        return quick().fit_transform(X, list(put(y)), sensitive_features=list(put(private)))

    same(call)


def test_a_stream(same):
    def call(put):
        model = privsub.RDCADesensitizer()
        for rows in (slice(90), slice(90, None)):
            model.partial_fit(put(X[rows]), sensitive_features=put(private[rows]))
        return model.transform(put(X))

    same(call)


def test_validation_sets_and_groups(same):
    def with_validation_set(put):
        valid = {"X_val": put(X), "y_val": put(y), "sensitive_features_val": put(private)}
        return quick().fit(X, y, sensitive_features=private, **valid).history_[-1]["valid_loss"]

    same(with_validation_set)
    model = quick(validation_fraction=0.2)
    same(lambda put: model.fit(X, y, sensitive_features=private, groups=put(GROUPS)).transform(X))


@pytest.mark.parametrize("on_images", [False, True])
def test_the_scorer_and_the_audit(on_images, same):
    rows, target, label = (PIXELS, SHADE, COLOUR) if on_images else (X, y, private)
    model = fitted(data=(rows, target, label)) if on_images else hider()

    def given(put):
        parts = {"sensitive_features": label, "groups": GROUPS, "sample_weight": WEIGHTS}
        return {name: put(part[: len(rows)]) for name, part in parts.items()}

    def audited(put):
        report = privsub.audit(
            model, put(rows), put(target), attack="knn", other_tasks=put(label), **given(put)
        )
        return report.leakage, report.utility

    same(
        lambda put: privsub.PrivacyAttackScorer("knn")(model, put(rows), put(target), **given(put))
    )
    same(audited)


def test_certificates(same):
    def recertified(put):
        model = privsub.CertifiedDesensitizer(quick(), random_state=0)
        model.fit(put(PIXELS), put(SHADE), sensitive_features=put(COLOUR))
        model.recertify(put(PIXELS[::-1] / 2), sensitive_features=put(COLOUR))
        return [model.certificate_.bound, *model.apply(put(PIXELS))]

    same(recertified)
    same(
        lambda put: (
            privsub.certify(
                put(y), put(private), groups=put(GROUPS), sample_weight=put(WEIGHTS)
            ).bound
        )
    )


def test_plots(same):
    def projection(put):
        return plotting.ProjectionDisplay.from_estimator(
            hider(), put(X), put(y), sensitive_features=put(private), ax=axes(1, 3)
        ).points

    def features(put):
        return plotting.ProjectionDisplay.from_features(
            put(X), put(y), sensitive_features=put(private), ax=axes(1, 3)
        ).points

    def pictures(put):
        model = privsub.RDCADesensitizer(output="features").fit(X, sensitive_features=private)
        return plotting.ImageDisplay.from_estimator(
            model, put(X), image_shape=(1, 5), n_images=2, ax=axes(3, 2)
        ).after

    same(projection)
    same(features)
    same(pictures)
    same(lambda put: plotting.ImageDisplay(put(PIXELS[:2, 0]), put(PIXELS[2:4, 0])).after)
    same(lambda put: plotting.TradeoffDisplay(put(X[0]), put(X[1]), spread=put(X[2])).spread)
    same(
        lambda put: plotting.ProjectionDisplay(put(X[:, :2]), {"y": put(y)}).plot(axes(1, 1)).points
    )


def test_helpers(same):
    same(
        lambda put: deep.estimate_tendency(
            put(y), put(y[::-1] % 2), sensitive_features=put(private)
        )
    )
    same(lambda put: deep.private_prediction_information(put(WEIGHTS / 4), put(WEIGHTS / 8)))
    same(lambda put: split_label(put(y + 3 * private), put([0, 1, 2]), rest=9))
    same(lambda put: ImageArray(put(PIXELS))[::2].load())


def test_the_example_rows_of_an_export(same):
    same(lambda put: privsub.to_onnx(hider(), put(X[:5])).ByteSize())
