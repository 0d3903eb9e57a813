import json

import numpy as np
import pandas as pd
import pytest

import privsub
from privsub import PrivacyReport, RDCADesensitizer, audit
from tests.helpers import leaky_table


def make_report(n_rows):
    X, y, private = leaky_table(n_rows)
    private = pd.DataFrame({"<script>": np.array(["<b>", "é", "c"])[private], "age": X[:, 0] ** 2})
    return audit(RDCADesensitizer(), X, y, sensitive_features=private, attack="knn")


@pytest.fixture(scope="module")
def report():
    return make_report(400)


def test_json_loads_back_from_text_and_from_a_file(report, tmp_path):
    text = report.to_json(tmp_path / "report.json")
    for source in (text, tmp_path / "report.json", str(tmp_path / "report.json")):
        loaded = PrivacyReport.from_json(source)
        assert (loaded, str(loaded)) == (report, str(report))


def test_damaged_foreign_and_newer_json_is_refused(report):
    fields = json.loads(report.to_json())
    for text, message in [
        (report.to_json()[:500], "bad JSON"),
        ("[1]", "not a PrivacyReport"),
        (json.dumps(fields | {"tables": {}}), "not a whole"),
        (json.dumps(fields | {"version": 99}), "Upgrade privsub"),
    ]:
        with pytest.raises(ValueError, match=message):
            PrivacyReport.from_json(text)


def test_a_report_does_not_grow_with_the_rows(report):
    assert len(make_report(4000).to_json()) < 1.3 * len(report.to_json())


def test_text_fits_a_terminal_and_gives_the_headline(report):
    text = str(report)
    assert max(map(len, text.splitlines())) <= 88
    assert f"{report.utility:.1%}" in text
    assert "How well age is read" in text


def test_names_stay_text_in_a_notebook(report):
    html = report._repr_html_()
    assert "<script" not in html
    assert "<b>" not in html
    assert "&lt;script&gt;" in html


def test_an_unknown_table_is_named(report):
    with pytest.raises(ValueError, match="table must be one of"):
        report.to_frame("rows")


def limited(shift, limit, n_rows=1500):
    rng = np.random.default_rng(0)
    sex = pd.Series(rng.integers(2, size=n_rows), name="sex")
    X = rng.normal(size=(n_rows, 2)) + shift * sex.to_numpy()[:, None]
    return audit(None, X, None, sensitive_features=sex, attack="linear", max_leakage=limit)


@pytest.mark.parametrize(
    ("shift", "limit", "n_rows", "passed", "words"),
    [
        (0, 0.6, 1500, True, "meets the limit of 60.0%"),
        (2, 0.6, 1500, False, "above the limit of 60.0%"),
        (0.5, 0.8, 1500, True, "though it leaks"),
        (0, 0.62, 80, False, "not shown to be within the limit"),
    ],
)
def test_a_limit_is_passed_only_where_leakage_is_shown_to_be_under_it(
    shift, limit, n_rows, passed, words
):
    report = limited(shift, limit, n_rows)
    assert report.passed is passed
    assert words in report._repr_html_()


def test_a_limit_under_chance_is_called_so():
    assert "Even a blind guess" in limited(0, 0.1, 200).advice


def test_the_page_opens_with_the_decision_and_what_to_do():
    report = limited(2, 0.6)
    page = report.to_html()
    order = [
        "Do not release",
        "UtilityDesensitizer",
        report.audited,
        report.date,
        privsub.__version__,
    ]
    positions = [page.index(words) for words in [*order, "<table", "Signature"]]
    assert positions == sorted(positions)
    assert limited(2, None).passed is None
