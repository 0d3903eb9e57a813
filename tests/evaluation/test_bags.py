"""Many rows of one person, and people whom no desensitizer has met."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from privsub import NoDesensitizer, PrivacyAttackScorer
from privsub._input.label import Label
from privsub.attacks._registry import attackers
from privsub.evaluation._attack import Engine, Target
from privsub.evaluation._bags import attack_bags
from privsub.evaluation._release import STANDARDISED, Views
from privsub.evaluation._split import Fold, groups_are_the_label, new_people_split


def label_of(values):
    classes, codes = np.unique(values, return_inverse=True)
    return Label("label", codes, classes)


def privacy(X, private, y=None, groups=None, **options):
    scorer = PrivacyAttackScorer("kernel", **options)
    return scorer(NoDesensitizer().fit(X), X, y, sensitive_features=private, groups=groups)


def recordings(n_people=8, n_rows=240, trace=0.45, seed=0):
    """Sorted by person and then by activity. A person's trace differs between activities."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), n_rows)
    activity = np.tile(np.arange(n_rows) * 2 // n_rows, n_people)
    X = trace * rng.normal(size=(n_people, 2, 4))[person, activity]
    X[:, 0] += 8 * activity
    return X + rng.normal(size=X.shape), activity, person


def test_groups_are_the_label_under_any_names_and_only_one_to_one():
    person = np.arange(60) % 6
    assert groups_are_the_label(label_of(person), 5 - person)
    assert not groups_are_the_label(label_of(person % 2), person)
    assert not groups_are_the_label(label_of(person), person % 2)
    assert not groups_are_the_label(label_of(person), None)


def test_new_people_are_held_out_and_their_later_rows_of_each_activity_are_tested():
    _, activity, person = recordings(n_rows=22)
    split = new_people_split(person, [label_of(activity)], True, np.random.default_rng(0))
    assert sorted([*split.fit, *split.train, *split.test]) == list(range(len(person)))
    assert len(set(person[split.fit])) == len(set(person[split.test])) == 4
    assert not set(person[split.fit]) & set(person[split.train])
    spell = 2 * person + activity
    for one in set(spell[split.train]):
        earlier, later = (rows[spell[rows] == one] for rows in (split.train, split.test))
        assert earlier.max() < later.min()
    with pytest.raises(ValueError, match="at least 4 people"):
        new_people_split(person % 3, [], True, np.random.default_rng(0))


@pytest.mark.parametrize("knows_y", [True, False])
def test_a_trace_too_faint_for_one_row_names_a_person_from_thirty(knows_y):
    X, activity, person = recordings()
    y = activity if knows_y else None
    assert privacy(X, person, y, person) > 0.75
    assert privacy(X, person, y, person, pool=30) < 0.35
    assert privacy(recordings(trace=0)[0], person, y, person, pool=30) > 0.85


def test_neighbouring_rows_do_not_stand_in_for_a_persons_later_ones():
    rng = np.random.default_rng(0)
    person = np.arange(1200) // 150
    X = rng.normal(size=(240, 6)).repeat(5, axis=0) + rng.normal(0, 0.01, (1200, 6))
    assert privacy(X, person) < 0.1
    assert privacy(X, person, np.zeros(1200, dtype=int), person) > 0.85


@pytest.mark.parametrize("continuous", [False, True])
def test_a_bag_shows_what_no_vote_over_its_rows_could(continuous):
    """Every row is standard normal. Only how alike one person's rows are differs."""
    rng = np.random.default_rng(0)
    person = np.arange(2400) // 20
    share = rng.uniform(size=120)[person] if continuous else 0.6 * (person % 2)
    own, noise = rng.normal(size=(120, 3))[person], rng.normal(size=(2400, 3))
    X = np.sqrt(share)[:, None] * own + np.sqrt(1 - share)[:, None] * noise
    private = share if continuous else share > 0
    assert privacy(X, private, groups=person) > 0.75
    assert privacy(X, private, groups=person, pool=20) < 0.3


def test_people_with_too_few_rows_are_pooled_as_far_as_they_go():
    rng = np.random.default_rng(0)
    person = np.arange(1200) // 10
    X = rng.normal(size=(1200, 2)) + 0.6 * (person % 2)[:, None]
    with pytest.warns(UserWarning, match="attacked 9 at a time"):
        assert privacy(X, person % 2, groups=person, pool=30) < 0.3


def test_sampling_many_people_keeps_their_bags_whole(recwarn):
    rng = np.random.default_rng(0)
    person = np.arange(30_000) // 20
    X = rng.normal(size=(30_000, 2)) + 0.6 * (person % 2)[:, None]
    assert privacy(X, person % 2, groups=person, pool=20, max_rows=800) < 0.3
    assert not recwarn


@pytest.mark.parametrize("identity", [True, False])
def test_the_interval_of_a_bag_holds_chance_on_noise(identity):
    person = np.arange(960) // (120 if identity else 12)
    target = Target(label_of(person)) if identity else Target(label_of(person % 2), person)
    later = np.arange(960) % 2 if identity else person // 2 % 2
    fold = Fold(np.flatnonzero(later == 0), np.flatnonzero(later))
    alarms = []
    for seed in range(12):
        X = np.random.default_rng(seed).normal(size=(960, 3))
        views = Views({STANDARDISED: X})
        results = Engine(0).attack(attackers("knn"), views, target, fold)
        found = attack_bags(views, results, target, fold, [10, 500], seed)
        assert list(found) == [10]
        alarms += [one.interval(0.025)[0] > one.chance for one in found[10].estimates.values()]
    assert np.mean(alarms) <= 0.05


def test_a_search_under_group_k_fold_selects_on_bags_of_new_people(routing):
    X, activity, person = recordings(n_people=10, n_rows=180, trace=0.5)
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(), NoDesensitizer(), LogisticRegression()),
        {"functiontransformer__func": [None, lambda X: 1.0 * (X[:, :1] > 4)]},
        scoring=PrivacyAttackScorer("kernel", pool=30),
        cv=GroupKFold(2),
        refit=False,
        error_score="raise",
    ).fit(X, activity, sensitive_features=person, groups=person)
    raw, hidden = search.cv_results_["mean_test_score"]
    assert raw < 0.2 < 0.7 < hidden


class SubtractsTheLabel(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None, sensitive_features=None):
        return self

    def transform(self, X, sensitive_features):
        return X - 5 * sensitive_features[:, None]


def test_a_step_that_needs_the_label_gets_that_of_each_row():
    rng = np.random.default_rng(0)
    private = rng.integers(2, size=150)
    X = rng.normal(size=(150, 40)) + 5 * private[:, None]
    assert privacy(X, private) < 0.05
    assert PrivacyAttackScorer("kernel")(SubtractsTheLabel(), X, sensitive_features=private) > 0.8
