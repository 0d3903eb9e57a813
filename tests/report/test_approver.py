"""The report as the person who approves a release gets it."""

import hashlib
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from privsub import CertifiedDesensitizer, PrivacyReport, audit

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
        "Yes,",
    ):
        assert words in page
    assert str(tmp_path) not in told.to_json()
    assert report.source["files"] == []


def test_advice_can_be_given_in_flags(report):
    flags = report.worded(lambda setting: f"--method {setting.parameter[:5].lower()}")
    assert "--method table" in PrivacyReport.from_json(flags.to_json()).advice
    assert "Desensitizer" not in everywhere(flags)
    assert report.worded(lambda setting: None).advice is None


def test_no_cell_is_a_dash_and_the_headline_stands_once(report):
    page = re.sub("<svg.*?</svg>", "", report.to_html())
    assert ">-<" not in page
    assert page.count(f"{report.leakage:.1%}") == 1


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
