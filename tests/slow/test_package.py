"""Building, and installing as a user would, outside the checkout: ``make package``."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.cli.test_commands import LABELS, people

ROOT = Path(__file__).parents[2]
MISSING_EXTRAS = """
import importlib, sys, privsub
assert "site-packages" in privsub.__file__ and not {"torch", "matplotlib"} & set(sys.modules)
plot = lambda: importlib.import_module("privsub.plotting")
for attempt in (lambda: privsub.DisPNet, lambda: privsub.to_onnx, plot):
    try:
        attempt()
    except ImportError as error:
        print(error)
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel_from_sdist(folder):
    source = folder / "source"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "node_modules", "*.egg-info", "*build", "dist"),
    )
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", source, cwd=folder)
    (wheel,), (_,) = (list((folder / "dist").glob(kind)) for kind in ("*.whl", "*.tar.gz"))
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "privsub").rglob("*.py")}
    assert packed == {*modules, "privsub/py.typed"}
    return wheel


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("requirement", [wheel_from_sdist, git_url])
def test_an_install_without_extras_runs_the_demonstration(requirement, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(python, "-m", "pip", "install", "--quiet", requirement(tmp_path), cwd=tmp_path)
    printed = run(python, "-m", "privsub", cwd=tmp_path)
    assert all(
        words in printed for words in ("RDCADesensitizer", "UtilityDesensitizer", "Privacy audit")
    )
    advice = run(python, "-c", MISSING_EXTRAS, cwd=tmp_path)
    assert all(f'pip install ".[{extra}]"' in advice for extra in ("torch", "plot", "onnx"))
    if requirement is wheel_from_sdist:
        (wheel,) = (tmp_path / "dist").glob("*.whl")
        run(python, "-m", "pip", "install", "--quiet", f"{wheel}[cli,onnx]", cwd=tmp_path)
        check_the_command(python, tmp_path)


def check_the_command(python, folder):
    """From a CSV file to a model that ONNX Runtime runs, with no torch."""
    people(400).to_csv(folder / "data.csv", index=False)
    command = python.with_name("privsub")
    assert "Privacy audit" in run(command, "fit", "data.csv", *LABELS, "-o", "m.skops", cwd=folder)
    assert "400 rows" in run(
        command, "transform", "m.skops", "data.csv", "-o", "z.parquet", cwd=folder
    )
    run(command, "export", "m.skops", "-o", "m.onnx", cwd=folder)
    code = (
        "import onnxruntime as r; print([x.name for x in "
        "r.InferenceSession('m.onnx').get_inputs()])"
    )
    assert "height" in run(python, "-c", code, cwd=folder)
    assert subprocess.run([command, "audit", "data.csv", *LABELS], cwd=folder).returncode == 1
