"""Imports point one way, and heavy libraries stay in their own packages."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import privsub

ROOT = Path(privsub.__file__).parent
# From the bottom up. Each part may import these, and nothing else of privsub or of HEAVY.
SHARED = {"_utils", "_cells", "_input", "_persistence"}
MAY_IMPORT = {
    "_utils": set(),
    "_cells": {"_utils"},
    "_input": {"_utils", "_cells"},
    "_persistence": {"_utils", "_input"},
    "_io": SHARED,
    "_measures": {"_utils", "_input"},
    "base": SHARED,
    "_compose": {*SHARED, "base"},
    "preprocessing": SHARED,
    "attacks": SHARED,
    "datasets": {*SHARED, "_io"},
    "deep": {*SHARED, "base", "_io", "torch", "skorch", "torchvision"},
    "plotting": {*SHARED, "_measures", "_compose", "attacks", "report", "matplotlib"},
    "report": {*SHARED, "_measures"},
    "evaluation": {*SHARED, "_measures", "base", "_compose", "attacks", "report"},
    "desensitizers": {
        *SHARED,
        *("_measures", "base", "_compose", "preprocessing", "evaluation", "report"),
        *("deep", "torch"),  # for GeneralDesensitizer's network, which is imported on first use
    },
    "export": {*SHARED, "base", "_compose", "preprocessing", "deep", "report", "desensitizers"},
    "_compare": {*SHARED, "attacks", "evaluation"},
    "cli": {"_utils", "_cells", "_input", "_io", "_compose", "evaluation"},
}
HEAVY = {"torch", "skorch", "torchvision", "matplotlib"}


def imported(part):
    for path in [*(ROOT / part).rglob("*.py"), *ROOT.glob(f"{part}.py")]:
        body = ast.parse(path.read_text(encoding="utf-8")).body
        # An import for annotations alone never runs.
        run = [node for node in body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
        for node in (inner for outer in run for inner in ast.walk(outer)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_what_lies_below_it(package):
    names = set(imported(package))
    found = {name.removeprefix("privsub.").partition(".")[0] for name in names}
    watched = {*MAY_IMPORT, *HEAVY}
    assert found & watched <= {package, *MAY_IMPORT[package]}
    assert not [name for name in names if name.startswith("sklearn.") and "._" in name]


def test_no_modules_import_each_other_even_for_annotations():
    graph = {}
    for path in set(ROOT.rglob("*.py")) - set(ROOT.rglob("__init__.py")):
        name = ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
        graph[name] = {node.module for node in imports}
        graph[name] |= {f"{node.module}.{one.name}" for node in imports for one in node.names}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_every_part_of_the_package_has_a_place():
    parts = {path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")}
    assert parts == {*MAY_IMPORT, "__init__", "__main__"}


def test_importing_loads_no_extra_and_changes_no_setting():
    code = (
        "import sys, sklearn; before = sklearn.get_config();"
        "import privsub, privsub.datasets, privsub.attacks;"
        "from privsub.deep import estimate_tendency;"
        "print(sklearn.get_config() == before,"
        " sorted({'torch', 'matplotlib', 'dask', 'pydicom'} & set(sys.modules)))"
    )
    found = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT.parent
    )
    assert found.stdout.strip() == "True []", found.stderr
