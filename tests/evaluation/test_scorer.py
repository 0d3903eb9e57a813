import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from privsub import NoDesensitizer, PrivacyAttackScorer, RDCADesensitizer, best_utility
from privsub.attacks import SVMAttack
from privsub.attacks._registry import ALL_ATTACKS
from tests.helpers import leaky_table

SHUFFLED = KFold(2, shuffle=True, random_state=0)


def score(X, private, attack="linear", groups=None, **options):
    scorer = PrivacyAttackScorer(attack, **options)
    return scorer(NoDesensitizer().fit(X), X, sensitive_features=private, groups=groups)


def model(step=None):
    return Pipeline([("hide", step or RDCADesensitizer()), ("model", LogisticRegression())])


def search_over_desensitizers(**options):
    return GridSearchCV(
        model(),
        [{"hide": [NoDesensitizer()]}, {"hide__ridge": [0.1, 10]}],
        scoring={"utility": "accuracy", "privacy": PrivacyAttackScorer("linear")},
        refit=best_utility(min_privacy=0.8),
        cv=SHUFFLED,
        **options,
    )


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("attack", ALL_ATTACKS)
def test_each_attack_works_before_protection_and_fails_after(attack, continuous):
    X, _, private = leaky_table(2000, 5, n_classes=2)
    private = private + np.random.default_rng(0).normal(0, 0.05, 2000) if continuous else private
    X[:, 0] += 10 * private
    hide = RDCADesensitizer().fit(X[300:], sensitive_features=private[300:])
    scorer = PrivacyAttackScorer(attack, max_rows=100 if attack == "mlp" else 300)
    assert scorer(NoDesensitizer().fit(X), X[:300], sensitive_features=private[:300]) < 0.3
    assert scorer(hide, X[:300], sensitive_features=private[:300]) > 0.75


def test_a_leak_in_the_variance_gets_past_rdca_and_is_found():
    X, _, private = leaky_table(900, 6, n_classes=2)
    X[:, :3] += 8 * private[:, None] * np.random.default_rng(1).normal(size=(900, 3))
    hide = RDCADesensitizer().fit(X[300:], sensitive_features=private[300:])
    assert PrivacyAttackScorer()(hide, X[:300], sensitive_features=private[:300]) < 0.3


def test_a_tiny_column_is_found_by_the_standardised_view():
    rng = np.random.default_rng(0)
    private = np.arange(200) % 2
    assert (
        score(np.c_[1e9 + 1e3 * rng.normal(size=(200, 3)), 1e-7 * private], private, "knn") < 0.05
    )


def test_scaling_that_buries_a_leak_is_undone_by_mapping_back():
    rng = np.random.default_rng(0)
    private = np.arange(300) % 2
    X = np.c_[private + rng.normal(0, 0.1, 300), rng.normal(0, 0.01, (300, 20))]
    mixing = np.diag([1e-3] + [100] * 20) @ np.linalg.qr(rng.normal(size=(21, 21)))[0]
    assert score(X @ mixing, private, "knn") > 0.7
    bury = FunctionTransformer(lambda X: X @ mixing)
    assert PrivacyAttackScorer("knn")(bury, X, sensitive_features=private) < 0.05


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, pl.DataFrame])
def test_whitening_does_not_look_like_privacy_in_a_small_fold(kind):
    rng, private = np.random.default_rng(0), np.arange(1150) % 4
    X = rng.normal(0, 0.05, (1150, 100))
    X[:, :2] += np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])[private]
    private = np.isin(private, (0, 3))
    hide = RDCADesensitizer(ridge=0).fit(kind(X[150:]), sensitive_features=private[150:])
    assert PrivacyAttackScorer("knn")(hide, kind(X[:150]), sensitive_features=private[:150]) < 0.1


@pytest.mark.parametrize(
    "attack",
    ["linear", "svm", "knn", "trees", LogisticRegression(C=1e-3), KNeighborsClassifier(25)],
)
def test_attackers_do_not_ignore_a_small_class(attack):
    private = np.arange(600) < 24
    X = np.random.default_rng(0).normal(size=(600, 2)) + 1.6 * private[:, None]
    assert score(X, private, attack) < 0.5


def test_the_cap_on_rows_keeps_the_small_class_and_bounds_the_work():
    seen = []
    private = np.arange(50_000) < 60
    X = np.random.default_rng(0).normal(size=(50_000, 2)) + 9 * private[:, None]
    watch = FunctionTransformer(lambda X: seen.append(len(X)) or X)
    assert PrivacyAttackScorer("linear", max_rows=200)(watch, X, sensitive_features=private) < 0.05
    assert seen == [400]


def test_groups_stop_an_attacker_from_recognising_a_patient():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(150), 4)
    X = rng.normal(size=(150, 8))[patient] + rng.normal(0, 0.01, (600, 8))
    assert score(X, patient % 2, "svm") < 0.2
    assert score(X, patient % 2, "svm", groups=patient) > 0.7
    assert score(X, patient, "kernel", groups=patient) < 0.1


def test_hundreds_of_classes_are_attacked():
    X, _, person = leaky_table(1200, 20, n_classes=120)
    with pytest.warns(UserWarning, match="too small"):
        assert score(X[:1100], person[:1100], "svm") < 0.15


def test_the_worst_column_counts():
    X, _, private = leaky_table()
    noise = np.random.default_rng(3).normal(size=len(X))
    assert score(X, noise) > 0.9
    assert score(X, pd.DataFrame({"noise": noise, "site": private})) < 0.05


def test_accuracies_are_negated():
    private = np.arange(1000) < 300
    X = np.r_[np.ones(150), np.zeros(850)][:, None]
    assert score(X, private) == pytest.approx(0.5)
    assert score(X, private, metric="neg_balanced_accuracy") == pytest.approx(-0.75)
    assert score(X, private, metric="neg_accuracy") == pytest.approx(-0.85)


def test_the_desensitizers_output_is_attacked_and_not_what_later_steps_keep():
    X, y, private = leaky_table()
    pipe = make_pipeline(
        NoDesensitizer(), FunctionTransformer(lambda X: np.zeros_like(X)), LogisticRegression()
    )
    pipe.fit(X, y)
    assert PrivacyAttackScorer("linear")(pipe, X, sensitive_features=private) < 0.05
    for step in (1, -2, "functiontransformer"):
        assert PrivacyAttackScorer("linear", step=step)(pipe, X, sensitive_features=private) > 0.95
    nested = Pipeline([("all", pipe)])
    assert PrivacyAttackScorer("linear")(nested, X, sensitive_features=private) < 0.05


def test_passthrough_columns_are_attacked_even_as_text_with_gaps(routing):
    X, _, private = leaky_table()
    frame = pd.DataFrame(X).add_prefix("x").assign(title=np.array(["Mr", "Ms", None])[private])
    columns = ColumnTransformer(
        [("hide", RDCADesensitizer(), slice(0, 12))], remainder="passthrough"
    )
    columns.fit(frame, sensitive_features=private)
    assert PrivacyAttackScorer("linear")(columns, frame, sensitive_features=private) < 0.05


def test_sparse_and_image_features_are_attacked():
    rng, private = np.random.default_rng(0), np.arange(120) % 2
    words = sparse.hstack(
        [sparse.random(120, 9000, 0.01, random_state=0), private[:, None]]
    ).tocsr()
    assert score(words, private) < 0.1
    assert score(rng.random((120, 1, 60, 60)) + private[:, None, None, None], private, "knn") < 0.1


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_search_picks_a_protected_candidate_and_pickles(routing, n_jobs):
    X, y, private = leaky_table(1200)
    search = search_over_desensitizers(n_jobs=n_jobs).fit(X, y, sensitive_features=private)
    privacy = search.cv_results_["mean_test_privacy"]
    assert privacy[0] < 0.1 < 0.8 < privacy[1:].min()
    assert isinstance(search.best_estimator_["hide"], RDCADesensitizer)
    saved = pickle.dumps(search)
    assert b"privsub." not in saved
    assert pickle.loads(saved).refit == search.refit


def test_nested_cross_validation_with_groups(routing):
    X, y, private = leaky_table(2400)
    scores = cross_validate(
        search_over_desensitizers().set_params(cv=GroupKFold(2)),
        X,
        y,
        scoring={"privacy": PrivacyAttackScorer("linear")},
        params={"sensitive_features": private, "groups": np.arange(2400) // 4},
        cv=GroupKFold(2),
        error_score="raise",
    )
    assert scores["test_privacy"].min() > 0.8


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_search_whose_scorer_gets_no_label_stops_with_the_fix(n_jobs):
    X, y, private = leaky_table()
    with pytest.raises(BaseException, match=r"enable_metadata_routing=True"):
        search_over_desensitizers(n_jobs=n_jobs).set_params(refit="utility").fit(
            X, y, hide__sensitive_features=private
        )


def test_folds_that_cannot_be_scored_say_why():
    X, _, private = leaky_table()
    with pytest.raises(ValueError, match="one class"):
        score(X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="only one row"):
        score(X, np.arange(len(X)) == 0)
    with pytest.raises(ValueError, match="too few rows"):
        score(X[:4], [0, 0, 1, 1])
    with pytest.warns(UserWarning, match="too small"):
        score(X[:30], private[:30])
    with pytest.warns(UserWarning, match="only one row here"):
        assert score(X, np.r_[9, private[1:]]) < 0.05


def test_a_score_far_below_chance_counts_as_a_leak():
    X, _, private = leaky_table(200, 150, n_classes=2)
    hide = RDCADesensitizer(ridge=0).fit(X, sensitive_features=private)
    with pytest.warns(UserWarning, match="far below chance"):
        assert PrivacyAttackScorer("linear")(hide, X, sensitive_features=private) < 0.6


def test_mistakes_are_named():
    X, y, private = leaky_table()
    for options in ({"attack": "forest"}, {"attack": []}, {"metric": "auc"}, {"max_rows": 0}):
        with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
            score(X, private, **options)
    with pytest.raises(ValueError, match="cannot predict a categorical"):
        score(X, private, Ridge())
    with pytest.raises(ValueError, match="needs classes"):
        score(X, X[:, 0], metric="neg_accuracy")
    pipe = model(PCA()).fit(X, y)
    with pytest.raises(ValueError, match="step="):
        PrivacyAttackScorer()(pipe, X, sensitive_features=private)
    with pytest.raises(ValueError, match="steps are"):
        PrivacyAttackScorer(step="pca")(pipe, X, sensitive_features=private)
    assert score(X, X[:, 0], SVMAttack("linear")) < 0.05


def test_a_bad_parameter_stops_a_search_and_is_not_a_nan(routing):
    X, y, private = leaky_table()
    search = GridSearchCV(model(), {}, scoring=PrivacyAttackScorer("forest"))
    with pytest.raises(ValueError, match="attack must be"):
        search.fit(X, y, sensitive_features=private)


def test_best_utility_can_break_a_tie_within_noise_towards_privacy():
    results = {
        "mean_test_utility": [0.90, 0.895, 0.85],
        "std_test_utility": [0.02, 0.02, 0.02],
        "mean_test_privacy": [0.6, 0.9, 1.0],
        **{f"split{fold}_test_utility": None for fold in range(5)},
    }
    assert best_utility(min_privacy=0.5)(results) == 0
    choose = best_utility(min_privacy=0.5, within_noise=True)
    assert pickle.loads(pickle.dumps(choose))(results) == 1


def test_best_utility_ignores_nan_and_reports_the_best_privacy():
    results = {
        "mean_test_utility": [1.0, np.nan, 0.9, 0.9, 0.95],
        "mean_test_privacy": [np.nan, 1.0, 0.7, 0.8, 0.1],
    }
    assert best_utility(min_privacy=0.5)(results) == 3
    with pytest.raises(ValueError, match=r"best privacy found is 0\.800") as caught:
        best_utility(min_privacy=0.9)(results)
    assert caught.value.cv_results is results
    with pytest.raises(ValueError, match="every one has a NaN"):
        best_utility(min_privacy=0)({key: [np.nan] for key in results})
    with pytest.raises(ValueError, match="no score named 'auc'"):
        best_utility(min_privacy=0, utility="auc")(results)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("max_rows", [20, 4000])
def test_a_fold_of_groups_that_tests_one_class_waits_for_the_next(max_rows):
    groups = np.arange(140) // 20
    private = groups < 2
    X = np.random.default_rng(0).normal(size=(140, 2)) + 9 * private[:, None]
    scorer = PrivacyAttackScorer("linear", max_rows=max_rows, random_state=0)
    assert scorer(NoDesensitizer().fit(X), X, sensitive_features=private, groups=groups) < 0.1
