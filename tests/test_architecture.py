"""Imports point one way, and heavy libraries stay in their own packages."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import privsub

ROOT = Path(privsub.__file__).parent
MAY_IMPORT = {
    "subspace": set(),
    "attacks": set(),
    "datasets": set(),
    "deep": {"datasets", "torch", "skorch", "torchvision"},
    "plotting": {"attacks", "matplotlib"},
    "evaluation": {"attacks", "plotting"},
    "certified": {"subspace", "evaluation"},
}


def imported(folder):
    for path in folder.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_what_lies_below_it(package):
    names = set(imported(ROOT / package))
    found = {name.removeprefix("privsub.").partition(".")[0] for name in names}
    watched = {*MAY_IMPORT, "torch", "skorch", "torchvision", "matplotlib"}
    assert found & watched <= {package, *MAY_IMPORT[package]}
    assert not [name for name in names if name.startswith("sklearn.") and "._" in name]


def test_importing_loads_no_extra_and_changes_no_setting():
    code = (
        "import sys, sklearn; before = sklearn.get_config();"
        "import privsub, privsub.datasets, privsub.attacks;"
        "print(sklearn.get_config() == before,"
        " sorted({'torch', 'matplotlib', 'dask', 'pydicom'} & set(sys.modules)))"
    )
    found = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT.parent
    )
    assert found.stdout.strip() == "True []", found.stderr
