import os
from pathlib import Path

import pytest

# SciPy reads this on import, and array API dispatch needs it.
os.environ.setdefault("SCIPY_ARRAY_API", "1")


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.real_data)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Once it is named, a missing file fails its test."""
    folder = os.environ.get("PRIVSUB_TEST_DATA")
    if not folder:
        pytest.skip("set PRIVSUB_TEST_DATA to the folder of real data sets (docs/contributing.md)")
    assert Path(folder).is_dir(), f"PRIVSUB_TEST_DATA={folder} is not a folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def data_home(tmp_path_factory):
    """One cache for the real data sets, so that each is parsed once."""
    return tmp_path_factory.mktemp("data_home")


@pytest.fixture
def routing():
    import sklearn

    with sklearn.config_context(enable_metadata_routing=True):
        yield
