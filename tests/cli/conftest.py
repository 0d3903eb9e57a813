import pytest

import privsub
from privsub.cli import main
from tests.cli.common import LABELS, people


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    people(800).to_csv(folder / "data.csv", index=False)
    return folder


@pytest.fixture(autouse=True)
def quick_attacks(monkeypatch, folder):
    real = privsub.audit
    monkeypatch.setattr(
        privsub, "audit", lambda *a, **k: real(*a, attack=["linear", "kernel"], **k)
    )
    monkeypatch.chdir(folder)


@pytest.fixture
def model(folder, capsys):
    if not (folder / "m.skops").exists():
        assert main(["fit", "data.csv", *LABELS, "-o", "m.skops"]) == 0
        (folder / "fit.txt").write_text(capsys.readouterr().out)
    return "m.skops"
