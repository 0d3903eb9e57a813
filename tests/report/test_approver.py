"""The report as the person who approves a release gets it."""

import hashlib
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from privsub import CertifiedDesensitizer, PrivacyReport, TableDesensitizer, audit

RNG = np.random.default_rng(0)
CODES = RNG.integers(4, size=500)
X = pd.DataFrame(RNG.normal(size=(500, 2)), columns=["身高\xa0<i>", "b"])
X.iloc[:, 0] += 9 * (CODES == 0)


def leak_of(name, classes):
    private = pd.Series(np.array(classes)[CODES], name=name)
    return audit(None, X, None, sensitive_features=private, attack="linear")


def everywhere(report):
    return str(report) + report.to_html() + str(PrivacyReport.from_json(report.to_json()).tables)


@pytest.fixture(scope="module")
def report():
    return leak_of("民族", ["汉\xa0族", "b", "c", "d"])


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("patientId", ["ann", "bob", "cyd", "dov"]),
        (None, ["Ann Lee", "Bob Ray", "Cyd Orr", "Dov Kay"]),
        ("label", ["Annika", "Bobby", "Cydney", "Dovid"]),
        ("from", ["ann@a.org", "bob@a.org", "cyd@a.org", "dov@a.org"]),
        ("group_member", ["Annika", "Bobby", "Cydney", "Dovid"]),
        ("c0", ["ann_lee", "bob_ray", "cyd_orr", "dov_kay"]),
        ("姓名", ["张伟", "王芳", "李娜", "刘洋"]),
    ],
)
def test_no_person_is_named(name, classes):
    report = leak_of(name, classes)
    assert report.to_frame("classes").exposed.any()
    assert not re.search(rf"\b({'|'.join(classes)})\b", everywhere(report))
    assert not any(one.encode() in pickle.dumps(report) for one in classes[1:])


def test_the_owner_has_the_key_and_may_ask_for_the_names(report):
    assert report.to_frame("classes").set_index("number")["class"]["no. 1"] == "汉\xa0族"
    assert "汉\xa0族" in report.with_source().with_class_names().to_html()
    with pytest.raises(ValueError, match="no key"):
        pickle.loads(pickle.dumps(report)).with_class_names()


def test_the_source_is_shown_and_saved(report, tmp_path):
    (path := tmp_path / "a <b>.csv").write_bytes(b"rows")
    told = report.with_source(files=[path], left_out={"note": "free text"}, fitted_on_rows=True)
    page = PrivacyReport.from_json(told.to_json()).to_html()
    for words in (
        "a &lt;b&gt;.csv",
        hashlib.sha256(b"rows").hexdigest(),
        "note (free text)",
        "These rows also fitted the model",
    ):
        assert words in page
    assert str(tmp_path) not in told.to_json()
    assert report.source["files"] == []


def test_advice_can_be_given_in_flags(report):
    flags = report.worded(lambda setting: f"--method {setting.parameter[:5].lower()}")
    assert "--method table" in PrivacyReport.from_json(flags.to_json()).advice
    assert "Desensitizer" not in everywhere(flags)
    assert report.worded(lambda setting: None).advice is None


def test_the_three_questions_come_in_order_and_the_bars_have_a_key(report):
    for text in (str(report), report.to_html()):
        assert re.search("May this data go.*How sure is that.*What do I do next", text, re.DOTALL)
    assert report.verdict.endswith(report.certainty)
    assert "</svg> a leak</span>" in report.to_html()


@pytest.mark.parametrize("limit", [None, 0.27, 0.6])
@pytest.mark.parametrize("column", [0, 1], ids=["leaks", "clean"])
def test_the_verdict_quotes_the_tables_own_figure_and_range(column, limit):
    own = {"sensitive_features": CODES, "attack": "linear", "max_leakage": limit}
    report = audit(None, X.iloc[:, [column]], None, **own)
    table = re.search("<tbody>.*?</tbody>", report.to_html())[0]
    for quoted in re.findall(r"(?:is right |score is )([\d. to]+%)", report.verdict):
        assert f"<td>{quoted}</td>" in table
    low, high = report.leakage_interval
    assert f"<td>{report.leakage:.1%}</td><td>{100 * low:.1f} to {high:.1%}</td>" in table


def test_a_wide_range_is_said_to_tell_nothing_and_stands_beside_the_utility_label():
    rng = np.random.default_rng(0)
    sex = rng.integers(2, size=1000)
    income = pd.Series(rng.random(1000) < 0.3 + 0.3 * sex, name="income")
    report = audit(None, income.to_frame(), income, sensitive_features=sex, attack="linear")
    assert re.search(
        r"From one row .*\n +(No more than|Not clearly above) income alone", str(report)
    )
    assert re.search(r"rows of one class .*\n +Too few rows to tell this from income", str(report))


def test_the_title_names_what_was_audited_and_never_clears_the_raw_file(report, tmp_path):
    for name in ("raw.csv", "out.csv"):
        (tmp_path / name).write_text("rows")
    told = report.with_source(files=[tmp_path / "raw.csv"])
    assert "<title>Privacy audit of raw.csv</title>" in told.to_html()
    page = told.with_source(output=tmp_path / "out.csv").to_html()
    assert "<title>Privacy audit of out.csv, on the rows of raw.csv</title>" in page


def test_the_advice_fits_the_cause():
    def advice(released, raw, private=CODES == 0):
        return audit(released, raw, None, sensitive_features=private, attack="linear").advice

    clean, shuffle = X[["b"]], "Shuffle the rows."
    assert advice(None, clean, np.sort(CODES == 0)) == f"{shuffle} Then audit it again."
    order = np.argsort(CODES == 0)
    both = advice(None, X.iloc[order].reset_index(drop=True), (CODES == 0)[order])
    assert both.startswith(f"{shuffle} Protect it first")
    assert advice(None, clean.set_index(X.iloc[:, 0])).startswith("Drop the frame's index. Then")
    repaired = X.copy()
    repaired.iloc[:, 0] = np.random.default_rng(1).permutation(X.iloc[:, 0])
    assert advice(repaired, X).startswith("Release these very rows")
    assert advice(X.assign(b=0.0), X).startswith("Drop the columns that still leak")
    assert "Certified" not in advice(TableDesensitizer(strength=0.3, random_state=0), X)


def test_the_raw_data_is_spoken_of_only_if_it_was_attacked():
    own = {"sensitive_features": CODES == 0, "attack": "linear"}
    assert "raw data either" in audit(X[["b"]] * 2, X[["b"]], None, **own).verdict
    assert "raw data" not in audit(None, X[["b"]], None, **own).verdict


def test_a_failed_write_leaves_the_old_file(report, tmp_path):
    (path := tmp_path / "audit.html").write_text("old")
    with pytest.raises(UnicodeEncodeError):
        report.with_source(left_out={"\ud800": "no text"}).to_html(path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


def test_a_certificate_stands_in_the_box_with_what_it_does_not_cover():
    hide = CertifiedDesensitizer(random_state=0)
    report = audit(hide, X, X["b"] > 0, sensitive_features=CODES == 0, attack="linear")
    box = re.search('<section class="verdict.*?</section>', report.to_html())[0]
    knowing = report.to_frame("measures").set_index("check").value["knowing y"]
    assert "Certificate" in box
    assert "does not cover an attacker who also knows the utility label" in box
    assert f"{knowing:.1%}" in report.beyond_certificate


def test_the_leaking_column_is_named_and_saved_with_the_report(report):
    proxies = PrivacyReport.from_json(report.to_json()).proxies()
    assert (proxies.index.tolist(), proxies.released.all()) == (["身高\xa0<i>"], True)
    assert "身高\xa0<i>" in report.verdict
    assert report.to_html().count("身高\xa0&lt;i&gt;") == 2
    clean = audit(None, X[["b"]], None, sensitive_features=CODES, attack="linear")
    assert clean.proxies().empty
