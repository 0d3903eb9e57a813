"""With no further flag, the command neither passes a leak nor writes one out."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io

import privsub
from privsub.cli import _fit, main
from tests.cli.common import LABELS, people


def run(command):
    return main(command.split())


def report():
    return privsub.PrivacyReport.from_json(Path("r.json"))


def test_a_model_that_fails_its_audit_is_saved_only_under_a_stated_limit(capsys):
    table = people(600)
    table.assign(
        height=(table.height - table.groupby("sex").height.transform("mean"))
        * np.where(table.sex == "F", 1, 9)
    ).to_csv("wide.csv", index=False)
    fit = "fit wide.csv --private sex --method rdca -o leaky.skops"
    Path("leaky.skops").write_text("old")
    assert (run(fit), run(f"{fit} --max-leakage 0.55")) == (1, 1)
    assert Path("leaky.skops").read_text() == "old"
    assert "Desensitizer(" not in capsys.readouterr().out  # It advises in flags.
    assert run(f"{fit} --max-leakage 1") == 0
    assert run("transform leaky.skops wide.csv -o out.csv") == 0


def test_a_limit_is_proved_or_nothing_is_saved(capsys):
    people(4000).to_csv("many.csv", index=False)
    fit = "fit many.csv --private sex --utility rich --json r.json -o proved.skops --max-leakage"
    assert run(f"{fit} 0.501") == 1
    assert "--max-leakage 0." in capsys.readouterr().out
    assert not Path("proved.skops").exists()
    assert run(f"{fit} 0.6") == 0
    assert report().certificate["bound"] <= 0.6


def test_a_label_that_the_utility_label_gives_away_is_a_leak():
    table = people(400)
    table.assign(rich=table.sex.map({"F": "no", "M": "yes"})).to_csv("d.csv", index=False)
    assert main(["audit", "d.csv", *LABELS, "--drop", "id"]) == 1


def test_rows_without_the_utility_label_are_audited():
    table = people(600).drop(columns=["id", "height"])
    waiting = table.index < 200
    table = table.assign(rich=table.rich.mask(waiting), note=table.sex.where(waiting, "done"))
    table.to_csv("d.csv", index=False)
    assert main(["audit", "d.csv", *LABELS]) == 1
    assert main(["fit", "d.csv", *LABELS, "--drop", "note", "-o", "x.skops"]) == 0


@pytest.mark.parametrize("flags", ["", "--drop patient_id"])
def test_an_id_that_repeats_means_groups(flags):
    each = people(100).drop(columns="id").rename_axis("patient_id")
    each.sample(2000, replace=True, random_state=0).to_csv("visits.csv")
    fit = "fit visits.csv --private sex --utility rich --method certified --json r.json -o x.skops"
    run(f"{fit} {flags}")
    assert report().certificate["unit"] == "group"
    assert report().certificate["n_groups"] < 30


@pytest.mark.parametrize("role", ["--private age", "--private sex --utility age"])
def test_many_whole_numbers_are_asked_about(role, capsys):
    people(800).assign(age=18 + np.arange(800) % 60).to_csv("d.csv", index=False)
    assert run(f"audit d.csv {role}") == 2
    said = capsys.readouterr().err
    assert "--continuous age" in said
    assert "--classes age" in said


def test_a_copy_of_the_label_is_named(capsys):
    table = people(300)
    table.assign(title=table.sex.map({"F": "Ms", "M": "Mr"})).to_csv("d.csv", index=False)
    assert main(["fit", "d.csv", *LABELS, "-o", "x.skops"]) == 2
    assert "title_Mr" in capsys.readouterr().err


@pytest.mark.parametrize("is_named", [True, False])
def test_a_model_from_python_never_has_the_private_column_kept(is_named):
    table = people(200).assign(a=np.arange(200) % 7)
    table.assign(title=table.sex.map({"F": "Ms", "M": "Mr"})).to_csv("d.csv", index=False)
    label = table.sex if is_named else table.sex.to_numpy()
    hide = privsub.RDCADesensitizer().fit(table[["height", "a"]], sensitive_features=label)
    skops.io.dump(hide.transform_only(), "own.skops")
    keep = "transform own.skops d.csv -o out.csv --keep"
    assert [run(f"{keep} {name}") for name in ("sex", "title", "id")] == [2, 2, 0]
    assert run(f"{keep} rich") == (0 if is_named else 2)
    assert run(f"{keep} rich --private sex") == 0
    assert list(pd.read_csv("out.csv")) == ["rich", "released0"]


def test_an_output_keeps_the_permissions_of_the_file_that_it_replaces(model):
    Path("own.csv").touch(0o600)
    assert run(f"transform {model} data.csv -o own.csv") == 0
    assert Path("own.csv").stat().st_mode & 0o777 == 0o600


def test_the_private_label_may_be_the_groups(capsys):
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 60)
    X = 0.5 * rng.normal(size=(40, 3))[person] + rng.normal(size=(2400, 3))
    pd.DataFrame(X).add_prefix("x").assign(who=person).to_csv("d.csv", index=False)
    assert run("audit d.csv --private who --groups who --json r.json") == 1
    assert report().to_frame("pooling").leakage.max() > 2 * report().leakage


def test_a_proved_model_is_not_refused_for_the_luck_of_its_audit(monkeypatch):
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=8000)
    X = rng.normal(size=(8000, 2)) + np.outer(sex, [2, 0])
    pd.DataFrame(X).add_prefix("x").assign(y=X @ [1, 2] > 1, sex=sex).to_csv("d.csv", index=False)
    steps, real = [], _fit._step_back
    monkeypatch.setattr(_fit, "_step_back", lambda *a: steps.append(real(*a)) or steps[-1])
    fit = "fit d.csv --private sex --utility y --max-leakage 0.56 --json r.json -o x.skops"
    for seed in range(3):
        assert run(f"{fit} --seed {seed}") == 0
        assert report().leakage <= report().certificate["bound"] == 0.56
    assert any(steps)
