"""No decision rests on what a column is called, or on how the rows are sorted."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from privsub import CertifiedDesensitizer, PrivacyReport, TableEncoder, audit, certify
from privsub.cli import main

NAMES = ["patient_id", "id", "telephone", "key", "subject", "name", "user", "index", "c0", "姓名"]
SEEDS = range(4)


def table(seed):
    """Odd seeds have people with several rows, and seeds 2 and 3 a plain leak."""
    rng = np.random.default_rng(seed)
    person = rng.permutation(3000) % (750 if seed % 2 else 3000)
    sex = rng.integers(2, size=3000)[person]
    price = rng.integers(100_000, 900_000, 3000)
    columns = {
        "who": rng.integers(10**9, 10**10, 3000)[person],
        "row": rng.permutation(3000),
        "price": price,
        "phone": rng.choice(["yes", "no"], 3000),
        "height": rng.normal(170 + 12 * (seed > 1) * sex, 7).round(1),
        "y": price > 500_000,
        "sex": np.array(["f", "m"])[sex],
    }
    return pd.DataFrame(columns)


def forms(seed):
    """The table under its own names; and under others, in an order that tells nothing of sex."""
    rng, frame = np.random.default_rng(seed), table(seed)
    yield frame
    for rows in (frame.sample(frac=1, random_state=seed), frame.sort_values("price")):
        yield rows.reset_index(drop=True).set_axis(rng.permutation(NAMES)[:7].tolist(), axis=1)


def parts(frame):
    return frame.iloc[:, :5], frame.iloc[:, 5], frame.iloc[:, 6]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_encoder_uses_the_same_columns(seed):
    outputs = []
    for frame in forms(seed):
        X = parts(frame)[0]
        encoder = TableEncoder().fit(X)
        assert [name in encoder.readings_ for name in X] == [True, False, True, True, True]
        outputs.append(encoder.transform(X.sort_values(X.columns[1])))
    assert_allclose(outputs[1:], [outputs[0]] * 2, atol=1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_certificate_finds_the_same_groups(seed):
    bounds = []
    for frame in forms(seed):
        X, y, sex = parts(frame)
        found = certify(y.set_axis(X.iloc[:, 0]), sex.to_numpy())
        bounds.append(found.bound)
        model = CertifiedDesensitizer(max_leakage=0.7, random_state=0)
        held = model.fit(X, y, sensitive_features=sex).certificate_
        assert (found.n_groups, held.n_rows // held.n_groups) == (
            (750, 4) if seed % 2 else (3000, 1)
        )
    assert_allclose(bounds, bounds[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_audit_decides_the_same(seed):
    for frame in forms(seed):
        X, y, sex = parts(frame)
        released = X.iloc[:, 1:].to_numpy()
        report = audit(released, X, y, sensitive_features=sex, attack="linear")
        assert report.allows_release == (seed < 2)
        assert any("person's id" in warning for warning in report.warnings) == bool(seed % 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_command_decides_the_same(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(audit.__kwdefaults__, "attack", "linear")
    for frame in forms(seed):
        frame.to_csv("d.csv", index=False)
        who, row, *_, y, sex = frame
        labels = f"d.csv --private {sex} --utility {y} --json r.json"
        assert main(f"audit {labels} --drop {who}".split()) == (seed > 1)
        assert main(f"fit {labels} -o m.skops".split()) == 0
        report = PrivacyReport.from_json("r.json")
        assert ("300 groups" in report.audited) == bool(seed % 2)
        assert set(report.source["left_out"]) == {row, y, sex}
