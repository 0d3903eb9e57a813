"""``--method table``."""

from pathlib import Path

import pandas as pd

from privsub.cli import main
from tests.cli.common import people

FIT = "fit t.csv --private sex --utility rich --method table"


def test_it_writes_the_same_table_without_the_label_and_its_traces(capsys):
    table = people(1500)
    table.to_csv("t.csv", index=False)
    assert main(["audit", "t.csv", "--private", "sex", "--utility", "rich"]) == 1
    assert main(f"{FIT} -o out.csv".split()) == 2
    assert "--keep" in capsys.readouterr().err
    assert main(f"{FIT} --keep id -o out.csv".split()) == 0
    assert Path("out.csv").read_text().startswith("id,rich,height,savings,home town\n")
    repaired = pd.read_csv("out.csv", dtype={"id": str})
    assert (repaired.id == table.id).mean() < 0.01
    repaired = table[["id"]].merge(repaired, how="left")
    assert repaired[["id", "rich"]].equals(table[["id", "rich"]])
    assert repaired.height.between(table.height.min(), table.height.max()).all()
    assert abs(repaired.height.groupby(table.sex).mean().diff().iloc[1]) < 1

    assert main(f"{FIT} --keep id -o own.skops".split()) == 0
    assert Path("own.skops").stat().st_mode & 0o077 == 0
    assert main(["transform", "own.skops", "t.csv", "--keep", "rich", "-o", "again.csv"]) == 0
    again, first = (Path(name).read_text().splitlines() for name in ("again.csv", "out.csv"))
    assert sorted(again) == sorted(first)
    assert [line[:5] for line in again[1:]] == table.id.tolist()
    assert main(["export", "own.skops", "-o", "own.onnx"]) == 2


def test_a_kept_column_that_leaks_stops_the_release():
    people(600).to_csv("t.csv", index=False)
    assert main(f"{FIT} --drop id --keep height -o leaky.csv".split()) == 1
    assert not Path("leaky.csv").exists()
