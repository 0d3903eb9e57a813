"""Whose row each is, from the values alone."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from privsub._input.groups import find_groups, may_be_people
from privsub._input.labels import read_attacked

RNG = np.random.default_rng(0)
PERSON = RNG.permutation(2000) % 100
SEX = PERSON % 2


def found(*columns, private=SEX):
    groups = find_groups(map(pd.Series, columns), read_attacked(private, None))
    return groups and groups.codes


@pytest.mark.parametrize(
    "ids",
    [
        PERSON,
        RNG.integers(10**9, 10**10, 100)[PERSON],
        np.where(RNG.random(2000) < 0.3, "P", " p") + PERSON.astype(str).astype(object),
        SEX * 1000 + PERSON,
        RNG.normal(size=100)[PERSON],
    ],
    ids=["counted", "long", "typed in two ways", "numbered by class", "a trait"],
)
def test_ids_are_found_whatever_they_look_like_and_despite_typos(ids):
    assert adjusted_rand_score(PERSON, found(RNG.integers(50, size=2000), ids)) == 1
    if np.corrcoef(SEX, pd.Series(ids).rank())[0, 1] < 0.5:
        assert (
            adjusted_rand_score(PERSON, found(ids, private=SEX ^ (RNG.random(2000) < 0.01))) > 0.99
        )


def test_a_placeholder_and_a_gap_are_no_person():
    for mark in (0, np.nan):
        codes = found(np.where(PERSON < 40, mark, PERSON))
        assert len(np.unique(codes)) == 60 + np.sum(PERSON < 40)
    assert found(np.where(PERSON < 40, 0, np.arange(1, 2001))) is None


def test_traits_that_strangers_share_do_not_chain_people_together():
    traits = RNG.integers(1500, size=(40, 100))[:, PERSON]
    assert len(np.unique(found(PERSON, *traits))) > 60


@pytest.mark.parametrize(
    "column",
    [
        RNG.choice(["yes", "no"], 2000),
        RNG.integers(300, size=2000),
        RNG.normal(165 + 18 * SEX, 4).round(),
        np.where(SEX, "Mr", RNG.choice(["Ms", "Mrs", "Miss"], 2000)),
        np.arange(2000),
    ],
    ids=["yes or no", "postcodes", "a telling height", "titles", "row numbers"],
)
def test_features_are_not_taken_for_ids(column):
    assert found(column) is None
    assert found(column, private=RNG.random(2000) < 0.01) is None


def test_the_hidden_person_is_not_also_the_group():
    assert found(PERSON + 7, private=PERSON.astype(str)) is None


def test_classes_may_be_people_unless_one_holds_a_third_of_the_rows():
    labels = (SEX, PERSON % 4, np.minimum(PERSON % 12, 7), np.minimum(PERSON, 20).astype(str))
    assert [may_be_people(read_attacked(x, None)[0]) for x in labels] == [False, True, False, True]
