import pytest


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty default cache, so that no test writes to the user's own."""
    monkeypatch.setenv("PRIVSUB_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache"
