"""``compare`` shows what each candidate keeps and hides, on one split."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.exceptions import NotFittedError

from privsub import NoDesensitizer, RDCADesensitizer, UtilityDesensitizer, compare

RNG = np.random.default_rng(0)
SEX = RNG.integers(2, size=1200)
X = pd.DataFrame({"skill": RNG.normal(size=1200), "height": RNG.normal(165 + 16 * SEX, 6)})
X["job"] = np.where(RNG.random(1200) < 0.2 + 0.6 * SEX, "driver", "nurse")
X["age"] = pd.Series(RNG.integers(18, 66, 1200)).mask(RNG.random(1200) < 0.1)
Y = X["skill"] > 0


@pytest.fixture(scope="module")
def frame():
    return compare(X, Y, sensitive_features=SEX, max_leakage=0.65)


def test_a_raw_frame_leaks_and_the_candidates_hide_it(frame):
    assert frame.index[0] == "raw"
    assert len(frame) == 7
    assert frame.loc["raw", "leakage"] > 0.85
    hiding = frame.loc[["UtilityDesensitizer", "CertifiedDesensitizer", "TableDesensitizer"]]
    assert (hiding["leakage"] < 0.62).all()
    assert (hiding["utility"] > 0.9).all()
    for name in ("utility", "leakage"):
        assert hiding[name].between(hiding[f"{name}_low"], hiding[f"{name}_high"]).all()
    assert hiding["label_leakage"].between(0.5, 0.58).all()
    assert "pooled_leakage" not in frame


@pytest.mark.parametrize("name", ["raw", "UtilityDesensitizer", "CertifiedDesensitizer"])
def test_the_chosen_estimator_can_be_fitted(frame, name):
    model = sklearn.clone(frame.loc[name, "estimator"])
    with pytest.raises(NotFittedError):
        frame.loc[name, "estimator"].transform(X)
    with sklearn.config_context(enable_metadata_routing=True):
        assert len(model.fit(X, Y, sensitive_features=SEX).transform(X)) == len(X)


def test_the_picture_has_each_candidate_and_the_limit(frame):
    pytest.importorskip("matplotlib").use("agg")
    from privsub.plotting import TradeoffDisplay

    labels = TradeoffDisplay.from_comparison(frame).ax_.get_legend_handles_labels()[1]
    assert {*frame.dropna(subset="utility").index, "max_leakage"} < set(labels)


def test_own_candidates_share_the_split_and_a_refusal_gets_its_reason():
    mine = {"same": NoDesensitizer(), "too wide": RDCADesensitizer(n_components=50)}
    found = compare(X[["skill", "height"]].to_numpy(), Y, sensitive_features=SEX, candidates=mine)
    assert found.loc["same", "leakage"] == pytest.approx(found.loc["raw", "leakage"])
    assert "n_components" in found.loc["too wide", "note"]
    assert np.isnan(found.loc["too wide", "leakage"])
    with pytest.raises(ValueError, match="candidates must be"):
        compare(X, Y, sensitive_features=SEX, candidates={"raw": NoDesensitizer()})


def test_a_persons_rows_are_pooled():
    rng = np.random.default_rng(1)
    person = rng.permutation(4000) % 100
    rows = rng.normal(size=(4000, 3)) + np.outer(person % 2, [0.6, 0, 0])
    mine = [UtilityDesensitizer(kernel="linear")] * 2
    found = compare(rows, rows[:, 1], sensitive_features=person % 2, groups=person, candidates=mine)
    assert list(found.index) == ["raw", "UtilityDesensitizer 0", "UtilityDesensitizer 1"]
    assert found.loc["raw", "pooled_leakage"] > found.loc["raw", "leakage"] + 0.15
    assert found["utility"].min() > 0.9
