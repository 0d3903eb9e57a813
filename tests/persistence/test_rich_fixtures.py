"""What a release saved gives the same results now, through every method."""

import json
import os
import pickle

import numpy as np
import pytest

from privsub import PrivacyReport
from tests.datasets.images import write_celeba
from tests.saved import rich
from tests.saved.make import FOLDER

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def each(ending):
    paths = sorted(FOLDER.glob(f"v*_rich/*.{ending}"))
    return pytest.mark.parametrize("path", paths, ids=lambda x: f"{x.parent.name}-{x.stem}")


@each("model")
def test_models(path):
    if path.stem.startswith("torch"):
        pytest.importorskip("torch")
    saved, expected = pickle.loads(path.read_bytes())
    found = rich.outputs(path.stem, pickle.loads(saved))
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, atol=1e-5, err_msg=name)
        else:
            assert found[name] == values


@each("report")
def test_reports(path):
    saved, text, figures = pickle.loads(path.read_bytes())
    for report in (pickle.loads(saved), PrivacyReport.from_json(text)):
        assert json.dumps([report.leakage, report.utility, report.allows_release]) == figures
        assert f"{report.leakage:.1%}" in report.to_html()


@each("images")
def test_lazy_data_sets(path, tmp_path):
    saved, expected = pickle.loads(path.read_bytes())
    write_celeba(tmp_path)
    data = pickle.loads(saved.replace(rich.PLACE, os.fsencode(tmp_path)))
    np.testing.assert_allclose(np.asarray(data[:2]).mean((1, 2)), expected, atol=0.01)
