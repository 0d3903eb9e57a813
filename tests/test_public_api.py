import doctest
import importlib.util
import inspect
import pickle
import re

import pytest

from tests.public_api import MODULES, PINNED, public_objects, signatures


@pytest.fixture(params=MODULES)
def module(request):
    if request.param == "privsub.deep":
        pytest.importorskip("torch")
    return request.param


def test_names_and_signatures_are_as_pinned(module):
    """A program written against a release must keep working: add to this list, never change it."""
    own = re.compile(rf"{re.escape(module)}\.(?!(attacks|datasets|deep|plotting)\.)")
    assert list(signatures(module)) == list(filter(own.match, PINNED.read_text().splitlines()))


def test_source_is_found_and_pickles_name_the_public_path(module):
    for name, found in public_objects(module):
        if name.count(".") == module.count(".") + 1:
            assert re.search(rf"^(class|def) {found.__name__}\b", inspect.getsource(found), re.M)
            if module != "privsub.datasets" or inspect.isclass(found):
                assert b"._" not in pickle.dumps(found)
                assert pickle.loads(pickle.dumps(found)) is found


def test_docstring_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for name, found in public_objects(module):
        if name.count(".") == module.count(".") + 1:
            assert found.__doc__, f"{name} has no docstring"
        if name == "privsub.GeneralDesensitizer" and not importlib.util.find_spec("torch"):
            continue
        runner.run(doctest.DocTestParser().get_doctest(found.__doc__ or "", {}, name, None, 0))
    assert runner.failures == 0
