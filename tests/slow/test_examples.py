"""The docs' code blocks and the notebooks: ``make examples``. ``make docs`` runs the scripts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from privsub import datasets

ROOT = Path(__file__).parents[2]
# Blocks marked as needing CelebA or SFR are run on synthetic folders by the loaders' tests.
BLOCK = re.compile(r"(<!-- needs: \w+ -->\n)?```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def code_of(page):
    return "\n".join(code for needs, code in BLOCK.findall(page.read_text("utf-8")) if not needs)


@pytest.fixture
def prepare(request, data_home, monkeypatch):
    """Point the fetchers at a cache that holds the real data, if the code has any use for it."""

    def for_code(code):
        monkeypatch.setenv("MPLBACKEND", "agg")
        monkeypatch.setenv("PRIVSUB_DATA", str(data_home))
        if "fetch_" in code:
            source = request.getfixturevalue("real_data")
            monkeypatch.setenv("PRIVSUB_TEST_DATA", str(source))
            for name in set(re.findall(r"(fetch_\w+)\((?!source|os\.)", code)):
                getattr(datasets, name)(source)

    return for_code


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_code_blocks(page, prepare, tmp_path):
    prepare(code_of(page))
    (tmp_path / "page.py").write_text(code_of(page), encoding="utf-8")
    run("page.py", tmp_path)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.ipynb")), ids=lambda p: p.name)
def test_notebooks(path, prepare, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    prepare("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"))
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=1200)
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert any("image/png" in data for data in shown)
    assert any("Privacy audit" in data.get("text/html", "") for data in shown)
