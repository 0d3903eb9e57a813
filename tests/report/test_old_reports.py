"""Reports of released formats are upgraded whole, and keep all that they held."""

import json
import pickle
from pathlib import Path

import pytest

from privsub import PrivacyReport
from privsub.report import _records

SAVED = Path(__file__).parents[1] / "saved"
RECORDS = {
    "attacks": _records.AttackRecord,
    "utility": _records.UtilityRecord,
    "labels": _records.LabelRecord,
    "classes": _records.ClassRecord,
    "learning": _records.CurveRecord,
    "pooling": _records.PoolingRecord,
    "measures": _records.MeasureRecord,
    "proxies": _records.ProxyRecord,
    "fidelity": _records.FidelityRecord,
}


def saved(version):
    return json.loads((SAVED / version / "report.json").read_text())


@pytest.mark.parametrize("path", sorted(SAVED.glob("v*/report.json")), ids=lambda x: x.parent.name)
def test_an_old_report_keeps_every_figure_and_gains_every_key(path):
    fields, report = json.loads(path.read_text()), PrivacyReport.from_json(path)
    assert (report.verdict, report.outcome) == (fields["verdict"], fields.get("outcome"))
    for name, records in fields["tables"].items():
        for old, new in zip(records, report.tables[name], strict=True):
            assert old.items() <= new.items()
    assert set(report.tables) == set(RECORDS)
    for name, records in report.tables.items():
        assert all(set(record) == set(RECORDS[name].__annotations__) for record in records)
    assert report.proxies().empty == (fields["version"] < 3)
    assert "Certificate" in str(report)
    assert report.verdict[:40] in report.to_html()
    assert PrivacyReport.from_json(report.to_json()) == pickle.loads(pickle.dumps(report)) == report


def test_a_report_of_format_1_that_was_saved_again_as_format_2_opens():
    again = saved("v1") | {"version": 2, "outcome": None, "passed": None, "date": None}
    assert PrivacyReport.from_json(json.dumps(again)) == PrivacyReport.from_json(
        SAVED / "v1" / "report.json"
    )


def test_an_old_pass_beside_a_leak_allows_no_release():
    fields = saved("v2")
    assert PrivacyReport.from_json(json.dumps(fields)).allows_release
    fields["tables"]["labels"][0] |= {"outcome": "leaks", "passed": True}
    assert not PrivacyReport.from_json(json.dumps(fields)).allows_release
