"""What the command clears is what goes out."""

import hashlib
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.comments import Comment

from privsub import PrivacyReport
from privsub.cli import _transform as _kept
from privsub.cli import main
from tests.cli.common import people


def run(command):
    return main(command.split())


def clean(n_rows=1500):
    return people(n_rows)[["sex", "rich", "savings"]]


def test_a_cleared_file_must_first_lose_what_was_not_attacked():
    Path("c.csv").write_text("Staff\n" + clean().assign(note="x").to_csv(index=False))
    assert run("audit c.csv --private sex --utility rich --drop note --json r.json") == 0
    verdict = PrivacyReport.from_json("r.json").verdict
    assert verdict.startswith("First remove what was not audited: note, sex, the title above")


@pytest.mark.parametrize(("method", "output"), [("utility", "o.skops"), ("table", "o.csv")])
def test_the_report_has_the_checksum_of_the_output(method, output, capsys):
    clean().to_csv("c.csv", index=False)
    assert (
        run(f"fit c.csv --private sex --utility rich --method {method} -o {output} --html r.html")
        == 0
    )
    checksum = hashlib.sha256(Path(output).read_bytes()).hexdigest()
    assert f"{output}, SHA-256 {checksum}" in Path("r.html").read_text(encoding="utf-8")
    assert checksum in capsys.readouterr().out


@pytest.mark.parametrize("command", ["audit", "fit --method table -o beside.csv"])
def test_a_limit_holds_for_the_utility_column_that_goes_along(command):
    table = clean(3000).drop(columns="savings").assign(age=np.arange(3000) % 47)
    agrees = np.random.default_rng(1).random(3000) < 0.72
    table.assign(rich=(table.sex == "M") == agrees).to_csv("c.csv", index=False)
    assert run(f"{command} c.csv --private sex --utility rich --max-leakage 0.6") == 1
    assert run(f"{command} c.csv --private sex --utility rich --json r.json") == 0
    assert PrivacyReport.from_json("r.json").utility < 0.6  # from the other columns


def test_a_sorted_table_is_written_in_shuffled_order():
    table = people(1500).drop(columns="height").sort_values("sex")
    table.to_csv("c.csv", index=False)
    assert run("audit c.csv --private sex") == 1
    assert run("fit c.csv --private sex --method table --keep id -o mixed.csv") == 0
    sex = pd.read_csv("mixed.csv", dtype=str).id.map(table.set_index("id").sex)
    assert 0.45 < np.mean(sex[:750] == "F") < 0.55


def test_after_a_failure_no_earlier_file_passes_for_the_answer(capsys):
    clean().assign(sex="F").to_csv("c.csv", index=False)
    for name in ("p.html", "p.skops"):
        Path(name).write_text("earlier")
    assert run("fit c.csv --private sex --utility rich -o p.skops --html p.html") == 2
    assert not Path("p.html").exists()
    assert Path("p.html.old").read_text() == Path("p.skops").read_text() == "earlier"
    assert "p.skops was not made by this run" in capsys.readouterr().err
    assert (run("audit c.csv --private sex --html c.csv"), Path("c.csv").exists()) == (2, True)


def test_a_stream_is_checked_from_end_to_end(model, monkeypatch, capsys):
    monkeypatch.setattr("privsub._io.tables.file._CHUNK_CELLS", 5000)
    monkeypatch.setattr(_kept, "_MOST_SAMPLED_ROWS", 1000)
    table = people(3000)
    table = table.assign(title=table.sex.map({"F": "Ms", "M": "Mr"}))
    table.sort_values("sex").to_csv("s.csv", index=False)
    for flags, words in (("--keep title", "in every row"), ("", "order of the rows")):
        assert run(f"transform {model} s.csv -o s_out.csv {flags}") == 2
        assert words in capsys.readouterr().err
    assert not Path("s_out.csv").exists()
    table.to_csv("s.csv", index=False)
    assert run(f"transform {model} s.csv -o s_out.csv --keep id") == 0


def test_kept_columns_are_attacked(model):
    table = people(1000)
    table = table.assign(number=2 * (10**6 + np.arange(1000)) + (table.sex == "M"))
    table.to_csv("k.csv", index=False)
    assert [run(f"transform {model} k.csv -o k_out.csv --keep {x}") for x in ("number", "id")] == [
        2,
        0,
    ]


def test_a_persons_id_is_kept_once_it_is_declared(model):
    people(100).iloc[np.arange(1000) // 10].to_csv("k.csv", index=False)
    keep = f"transform {model} k.csv -o k_out.csv --keep id"
    assert (run(keep), run(f"{keep} --groups id")) == (2, 0)


def test_a_renamed_private_column_is_not_kept(model):
    people(300).rename(columns={"sex": "gender"}).to_csv("k.csv", index=False)
    keep = f"transform {model} k.csv -o k_out.csv --keep"
    flags = ("gender", "id", "rich --private gender", "gender --private gender")
    assert [run(f"{keep} {one}") for one in flags] == [2, 0, 0, 2]


def test_a_column_that_fixes_the_label_is_a_leak_until_it_is_declared_an_id():
    person = np.random.default_rng(0).permutation(3000) % 600
    jobs = np.random.default_rng(1).permutation(600) % 40
    table = clean(3000).assign(sex=jobs[person] % 2, job=[f"j{job}" for job in jobs[person]])
    table.to_csv("c.csv", index=False)
    assert run("audit c.csv --private sex") == 1
    assert run("audit c.csv --private sex --drop job --no-groups") == 0


def test_a_name_twice_in_the_header(capsys):
    table = people(300)
    for second, status in ((table.sex, 1), (table.rich, 2)):
        twice = pd.concat([table[["sex", "savings", "height"]], second], axis=1)
        twice.set_axis(["sex", "x", "x", "sex"], axis=1).to_csv("c.csv", index=False)
        assert run("audit c.csv --private sex") == status
    printed = capsys.readouterr()
    assert "It shows most in x.1." in " ".join(printed.out.split())
    assert "two columns named 'sex'" in printed.err


@pytest.mark.parametrize("mark", ["comment", "hidden", "link", "sheet"])
def test_a_workbook_is_attacked_as_it_is_shown(mark):
    table = clean(1000)
    table.to_excel("b.xlsx", index=False)
    book = openpyxl.load_workbook("b.xlsx")
    for line in np.flatnonzero(table.sex == "F") + 2:
        cell = book.active.cell(line, 2)
        if mark == "comment":
            cell.comment = Comment("on leave", "HR")
        elif mark == "link":
            cell.hyperlink = "leave.html"
        elif mark == "hidden":
            book.active.row_dimensions[line].hidden = True
    book.create_sheet("more").append(["names"])
    book.save("b.xlsx")
    assert run("audit b.xlsx --private sex --json r.json") == (mark != "sheet")
    assert ("the sheet 'more'" in PrivacyReport.from_json("r.json").verdict) == (mark == "sheet")
