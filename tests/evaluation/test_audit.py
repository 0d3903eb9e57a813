import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from privsub import RDCADesensitizer, audit
from tests.helpers import leaky_table

QUICK = {"attack": ["linear", "knn"]}


def planted(kind, n_rows=1000):
    rng = np.random.default_rng(0)
    X, private = rng.normal(size=(n_rows, 5)), rng.integers(2, size=n_rows)
    if kind == "mean":
        X[:, 1] += 3 * private
    elif kind == "variance":
        X[:, 1:4] *= 1 + 3 * private[:, None]
    elif kind == "xor":
        private = (X[:, 1] > 0) ^ (X[:, 2] > 0)
    elif kind == "parity":
        X[:, 1] = 1e-7 * (2 * rng.integers(10, size=n_rows) + private)
    return X, X[:, 0] > 0, private


def warned(report, words):
    return any(words in warning for warning in report.warnings)


@pytest.mark.parametrize("kind", ["mean", "variance", "xor", "parity"])
def test_a_planted_leak_is_found(kind):
    X, y, private = planted(kind)
    report = audit(None, X, y, sensitive_features=private, attack="auto")
    assert report.leakage_interval[0] > 0.8
    assert report.label_leakage < 0.58
    assert "Do not release" in report.verdict


def test_an_exposed_minority_shows():
    rng = np.random.default_rng(0)
    private = np.array([*"abcde", "rare"])[rng.choice(6, 2000, p=[0.195] * 5 + [0.025])]
    X = rng.normal(size=(2000, 4)) + 6 * (private == "rare")[:, None]
    report = audit(None, X, None, sensitive_features=private, **QUICK)
    classes = report.to_frame("classes").set_index("class")
    assert classes.index[classes.exposed].tolist() == ["rare"]
    assert "the rows of 1 of the 6 classes stand out" in report.verdict
    assert np.isnan(report.utility)


def test_clean_features_are_reported_at_chance_and_never_called_safe():
    X, y, private = planted("mean")
    report = audit(X[:, [0, 2, 3]], X, y, sensitive_features=private)
    attacks = report.to_frame()
    assert set(attacks.attack) == {"linear", "svm", "mlp", "dbscan", "knn", "trees", "kernel"}
    assert report.leakage_before > 0.9
    assert (attacks.query("stage == 'after'").low < 0.5).all()
    assert report.leakage < 0.57
    assert min(report.utility, report.utility_before) > 0.9
    assert report.outcome == "none found"
    assert "evidence, not proof" in report.verdict
    assert "safe" not in str(report).lower()
    assert not report.warnings


def test_noise_is_seldom_called_a_leak():
    alarms = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, private = rng.normal(size=(300, 3)), rng.random(300) < 0.2
        report = audit(None, X, None, sensitive_features=private, attack="knn", random_state=seed)
        alarms += report.outcome == "leaks"
    assert alarms <= 1


def test_attacks_that_fail_on_raw_features_make_the_audit_inconclusive():
    X, y, private = planted("none")
    report = audit(StandardScaler(), X, y, sensitive_features=private, attack="linear")
    assert report.outcome == "inconclusive"
    assert "inconclusive" in report.verdict
    assert "raw data either" in report.verdict


def test_both_kinds_of_attacker_meet_rdca_and_the_worst_is_the_headline():
    X, y, private = planted("variance")
    X[:, 4] += 5 * private
    report = audit(RDCADesensitizer(), X, y, sensitive_features=private, **QUICK)
    table = report.to_frame().set_index(["attack", "stage", "trained_on"]).leakage
    assert table["linear", "before", "fresh rows"] > 0.95
    assert table["linear", "after", "fitting rows"] < 0.6
    assert report.leakage == table[:, "after"].max() > 0.8
    assert report.rows == {"fit": 500, "train": 300, "test": 200}


def test_a_leak_that_only_the_intersection_holds_is_found():
    X, y, _ = planted("none")
    rng = np.random.default_rng(1)
    private = pd.DataFrame({"a": rng.integers(2, size=1000), "b": rng.integers(2, size=1000)})
    X[:, 1] += 9 * (private.a ^ private.b)
    report = audit(None, X, y, sensitive_features=private.assign(age=rng.random(1000)), **QUICK)
    assert report.to_frame("labels").set_index("label").leaks.to_dict() == {
        "a": False,
        "b": False,
        "age": False,
        "a & b": True,
    }
    assert (report.label, report.chance) == ("a & b", 0.25)


def test_quantities_are_scored_by_r_squared():
    X, _, _ = planted("none")
    options = {"sensitive_features": 100 * X[:, 1] + X[:, 2], **QUICK}
    report = audit(RDCADesensitizer(), X, 1e3 * X[:, 0], **options)
    assert min(report.utility, report.leakage_before) > 0.9
    assert (report.chance, report.leakage) == (0, pytest.approx(0, abs=0.05))


def test_groups_are_never_split():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    X = rng.normal(size=(200, 6))[person] + rng.normal(0, 0.01, (1000, 6))
    options = {"sensitive_features": person % 2, "attack": "knn"}
    assert audit(None, X, None, **options).leakage > 0.7
    low, high = audit(None, X, None, groups=person, **options).leakage_interval
    assert low < 0.5 < high
    assert high - low > 0.2  # 80 people, not 400 rows


def test_pooling_the_rows_of_a_person_reveals_more():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(100), 30)
    X = rng.normal(size=(3000, 2)) + 0.5 * (person % 2)[:, None]
    report = audit(None, X, None, sensitive_features=person % 2, groups=person, attack="linear")
    pooling = report.to_frame("pooling").set_index("rows").leakage
    assert pooling[1] < 0.7 < 0.85 < pooling[16]
    assert "rows of one person" in report.verdict


def test_leakage_that_still_rises_is_flagged():
    X = np.random.default_rng(0).random((1500, 2))
    chessboard = (7 * X).astype(int).sum(axis=1) % 2
    assert warned(audit(None, X, None, sensitive_features=chessboard, attack="knn"), "still rising")
    assert not warned(
        audit(None, X, None, sensitive_features=X[:, 0] > 0.5, attack="knn"), "rising"
    )


def test_fitting_rows_draw_their_warnings():
    X, y, private = leaky_table(200, 150, n_classes=2)
    options = {"sensitive_features": private, "attack": "linear"}
    report = audit(ForeignEraser(), X, y, **options)
    assert warned(report, "fewer rows than columns")
    assert warned(report, "too few rows")
    fitted = RDCADesensitizer(ridge=0).fit(X, sensitive_features=private)
    report = audit(fitted, X, y, prefit=True, **options)
    assert warned(report, "very rows that fitted")
    assert warned(report, "far below chance")
    assert report.leakage > 0.7


class ForeignEraser(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, sensitive_features=None):
        self.dropped_ = np.abs(np.corrcoef(sensitive_features, X.T)[0, 1:]).argmax()
        return self

    def transform(self, X):
        return np.delete(X, self.dropped_, axis=1)


@pytest.mark.parametrize(
    ("estimator", "released", "leaks"),
    [
        (PCA(), "PCA", True),
        (ForeignEraser(), "ForeignEraser", False),
        (
            make_pipeline(StandardScaler(), ForeignEraser(), LinearDiscriminantAnalysis()),
            "StandardScaler > ForeignEraser",
            False,
        ),
        (
            make_pipeline(
                RDCADesensitizer(), FunctionTransformer(np.zeros_like), LogisticRegression()
            ),
            "RDCADesensitizer",
            False,
        ),
        (
            GridSearchCV(
                make_pipeline(RDCADesensitizer(), LogisticRegression()),
                {"rdcadesensitizer__ridge": [1]},
                cv=2,
            ),
            "RDCADesensitizer",
            False,
        ),
    ],
)
def test_any_estimator_gets_its_label_with_routing_off(estimator, released, leaks):
    X, y, private = planted("mean")
    report = audit(estimator, X, y, sensitive_features=private, attack="linear")
    assert report.released == f"the output of {released}"
    assert (report.leakage > 0.6) == leaks
    assert not hasattr(estimator, "n_features_in_")


def test_screening_wide_features_keeps_the_best_view():
    rng, private = np.random.default_rng(0), np.arange(2400) % 2
    X = np.c_[rng.normal(size=(2400, 110)), 1e-6 * private]
    report = audit(None, X, None, sensitive_features=private, attack="linear")
    assert (report.leakage, report.to_frame().view[0]) == (pytest.approx(1), "standardised")


def test_jobs_and_the_progress_bar_change_nothing(capsys):
    X, y, private = planted("mean")
    one = audit(PCA(), X, y, sensitive_features=private, progress=True, **QUICK)
    assert "audit" in capsys.readouterr().err
    assert one == audit(PCA(), X, y, sensitive_features=private, n_jobs=2, **QUICK)


def test_mistakes_are_named():
    X, y, private = planted("mean")
    for arguments, options, message in [
        ((None, X, y), {"sensitive_features": None}, "sensitive_features is missing"),
        ((None, X[:9], y[:9]), {"sensitive_features": private[:9]}, "too few rows"),
        ((X[:-1], X, y), {}, "released features"),
        ((PCA(), X, y), {"groups": private}, "groups"),
        ((None, X, y), {"confidence": 95}, "confidence"),
        ((LogisticRegression(), X, y), {}, "no transform"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            audit(*arguments, **{"sensitive_features": private, **options})
