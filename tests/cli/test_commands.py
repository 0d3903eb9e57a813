import importlib
import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn.preprocessing import FunctionTransformer

import privsub
from privsub._io.tables import file as table_file
from privsub.cli import main
from tests.cli.common import LABELS, people


def test_fit_says_what_it_did_with_each_column_and_ends_with_an_audit(model, folder):
    lines = [" ".join(line.split()) for line in (folder / "fit.txt").read_text().splitlines()]
    for start in (
        "id left out, as it looks like an identifier",
        "sex private, with 2 classes",
        "savings numbers, scaled; ",
        "home town text, as 3 indicators",
        "Privacy audit of the output of TableEncoder > UtilityDesensitizer: no leak found",
    ):
        assert any(line.startswith(start) for line in lines), start


def test_the_exit_status_guards_a_release(model, folder):
    people(800, seed=1).to_parquet("new.parquet")
    audit = ["audit", "new.parquet", *LABELS, "--drop", "id"]
    assert main([*audit, "--json", "r.json", "--html", "r.html"]) == 1
    assert privsub.PrivacyReport.from_json(folder / "r.json").leakage > 0.9
    assert "new.parquet" in (folder / "r.html").read_text()
    assert main([*audit, "--max-leakage", "1"]) == 0
    assert main([*audit, "height"]) == 0
    assert main([*audit, "--model", model]) == 0
    assert main([*audit, "--model", model, "--max-leakage", "0.5"]) == 1
    people(30).to_csv("few.csv", index=False)
    assert main(["audit", "few.csv", *LABELS, "--drop", "id", "height"]) == 2


@pytest.mark.parametrize("output", ["out.csv", "out.parquet"])
def test_transform_streams_what_the_model_gives_and_nothing_else(model, output, monkeypatch):
    monkeypatch.setattr(table_file, "_CHUNK_CELLS", 120)
    new = people(50, seed=2)
    saved = new.assign(**{"home town": new["home town"].str.upper()}).iloc[:, ::-1]
    saved.to_csv("new.csv", sep=";", decimal=",", index=False)
    assert main(["transform", model, "new.csv", "-o", output, "--keep", "id"]) == 0
    found = (
        pd.read_csv(output, dtype={"id": str}) if output == "out.csv" else pd.read_parquet(output)
    )
    pipeline = skops.io.load(model, trusted=skops.io.get_untrusted_types(file=model))
    assert (list(found), found.id.tolist()) == (["id", "released0"], new.id.tolist())
    assert_allclose(found.released0, pipeline.transform(new)[:, 0], atol=1e-9)


def test_spellings_are_one_class_and_any_terminal_can_show_them(monkeypatch):
    table = people(200).rename(columns={"height": "Größe"})
    sex = table.sex.map({"F": "female", "M": "male"})
    sex[:3] = ["male.", "\uff4dale", "FEMALE"]
    table.assign(sex=sex).to_csv("spelt.csv", index=False)
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    assert main(["audit", "spelt.csv", "--private", "sex"]) == 1
    assert b"private, with 2 classes" in terminal.buffer.getvalue()


@pytest.mark.parametrize("spell", ["{} cm".format, lambda x: x if x % 1 else "about 170"])
def test_a_leak_in_untidy_numbers_is_never_passed(spell):
    table = people(400)
    table.assign(height=table.height.map(spell)).to_csv("untidy.csv", index=False)
    assert main(["audit", "untidy.csv", *LABELS, "--drop", "id"]) == 1


def test_classes_are_numbered_unless_their_names_are_asked_for(folder, capsys):
    table = people(200)
    table.assign(sex=table.sex.map({"F": 1, "M": 2}).mask(table.index < 5)).to_csv("n.csv")
    for flags, expected in (("", ["no. 1", "no. 2"]), ("--name-classes", ["1", "2"])):
        assert main(f"audit n.csv --private sex --drop id index --json r.json {flags}".split()) == 1
        classes = privsub.PrivacyReport.from_json(folder / "r.json").to_frame("classes")
        assert sorted(classes["class"]) == expected
        assert ("no. 1 is '" in capsys.readouterr().err) == (not flags)


def test_serial_numbers_are_not_taken_for_the_dates_of_the_fit(capsys):
    days = np.arange(200) % 50
    table = people(200).assign(since=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    table.to_csv("dates.csv", index=False)
    table.assign(since=43831 + days).to_csv("serials.csv", index=False)
    assert main(["fit", "dates.csv", *LABELS, "-o", "d.skops"]) == 0
    assert main(["transform", "d.skops", "dates.csv", "-o", "out.csv"]) == 0
    assert main(["transform", "d.skops", "serials.csv", "-o", "out.csv"]) == 2
    assert "serial number" in capsys.readouterr().err


def test_a_kept_formula_stays_text(model):
    people(3).assign(id=["=1+1", "@x", "-7"]).to_csv("new.csv", index=False)
    main(["transform", model, "new.csv", "-o", "out.csv", "--keep", "id"])
    assert pd.read_csv("out.csv", dtype=str).id.tolist() == ["'=1+1", "'@x", "-7"]


def test_a_late_fault_leaves_the_old_output_alone(model, folder, monkeypatch, capsys):
    monkeypatch.setattr(table_file, "_CHUNK_CELLS", 120)
    (folder / "bad.csv").write_text(people(60).to_csv(index=False) + "9,F,no,tall,1,York\n")
    (folder / "out.csv").write_text("old")
    before = set(folder.iterdir())
    assert main(["transform", model, "bad.csv", "-o", "out.csv"]) == 2
    assert "line 62 has 'tall'" in capsys.readouterr().err
    assert ((folder / "out.csv").read_text(), set(folder.iterdir())) == ("old", before)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("audit data.csv --private sexe", "Did you mean 'sex'"),
        ("audit absent.csv --private sex", "absent.csv: No such file"),
        ("audit data.csv --private sex --utility sex", "named twice"),
        ("audit data.csv --private sex --utility SEX", "are one column"),
        ("audit data.csv --private sex --continuous sex", "holds numbers, but line 2"),
        ("audit data.csv --private sex --max-leakage 60", "from 0 to 1"),
        ("audit data.csv --private sex --seed -1", "--seed must be"),
        ("audit data.csv --private sex --encoding hex", "a known encoding"),
        ("audit data.csv --private sex --html data.csv/r.html", "not a folder that you may write"),
        ("audit data.csv --private sex --json data.csv", "would replace data.csv"),
        ("audit unclear.csv --private sex --utility n", "--decimal . or --decimal ,"),
        ("fit data.csv --private sex --method utility -o x.skops", "--utility"),
        ("transform m.skops data.csv -o ./data.csv", "would replace"),
        ("transform m.skops data.csv -o out.xlsx", ".csv or .parquet"),
        ("transform m.skops data.csv -o out.csv --keep SEX", "private column"),
        ("transform m.skops data.csv -o out.csv --keep height", "desensitizes"),
        ("transform m.pickle data.csv -o out.csv", "a pickle is never loaded"),
        ("export cut.skops -o x.onnx", "not a whole skops file"),
        ("transform foreign.skops data.csv -o out.csv", "could run code"),
    ],
)
def test_an_error_is_one_line_with_its_remedy(model, folder, capsys, command, words):
    (folder / "unclear.csv").write_text("sex;n\nF;1.250\nM;1.300\nF;1.250\n")
    (folder / "m.pickle").write_bytes(pickle.dumps(privsub.NoDesensitizer()))
    (folder / "cut.skops").write_bytes((folder / model).read_bytes()[100:])
    skops.io.dump(FunctionTransformer(print), folder / "foreign.skops")
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


@pytest.mark.parametrize("method", ["rdca", "certified", None])
def test_other_methods_take_gaps_groups_weights_and_quantities(method, capsys, monkeypatch):
    if method is None:
        pytest.importorskip("torch")
        monkeypatch.setitem(privsub.GeneralDesensitizer.__init__.__kwdefaults__, "n_steps", 3)
    table = people(500).assign(person=np.arange(500) // 2, w=2, age=18 + np.arange(500) % 60)
    table = table.assign(sex=table.sex.mask(table.index % 4 == 0))
    table.sample(frac=1, random_state=0).to_csv("more.csv", index=False)
    flags = {
        "rdca": "age --method rdca --continuous age",
        "certified": "--utility rich",
        None: "age --continuous age",
    }[method]
    fit = "fit more.csv --groups person --weights w --max-leakage 1 -o x.skops --private sex"
    assert main(f"{fit} {flags}".split()) == 0
    printed = capsys.readouterr().out
    assert "unknown in 125 rows" in printed
    assert ("CertifiedDesensitizer" if method == "certified" else "private, a quantity") in printed
    assert main(["transform", "x.skops", "more.csv", "-o", "out.csv"]) == 0


def test_without_torch_a_fit_for_any_task_names_both_ways_out(model, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        real = importlib.import_module
        patch.setattr(importlib, "import_module", lambda n: real("absent" if n == "torch" else n))
        assert main(["fit", "data.csv", "--private", "sex", "-o", "x.skops"]) == 2
    assert "--utility, or install" in capsys.readouterr().err


def test_export_gives_the_models_output(model):
    runtime = pytest.importorskip("onnxruntime")
    assert main(["export", model, "-o", "m.onnx"]) == 0
    new = people(20, seed=3)
    session = runtime.InferenceSession("m.onnx")
    pipeline = skops.io.load(model, trusted=skops.io.get_untrusted_types(file=model))
    feed = {
        slot.name: new[[name]].to_numpy(object if "string" in slot.type else np.float64)
        for slot, name in zip(session.get_inputs(), pipeline[0].readings_, strict=True)
    }
    assert_allclose(session.run(None, feed)[0], pipeline.transform(new), atol=1e-3)
