"""Model files: saving one, and loading one without running any code from it."""

import io
import json
import re
import sys
import warnings
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from types import ModuleType

from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from privsub._utils.errors import require
from privsub._utils.files import atomic_path

# Beside what skops trusts itself. Each is rebuilt from plain arrays and containers.
_TRUSTED = {"numpy.dtype", "sklearn.compose._column_transformer._RemainderColsList"}
_SKLEARN_VERSION = re.compile(r'"_sklearn_version": \{[^{}]*"content": "\\"([\w.+]+)\\""')


@dataclass(frozen=True)
class ModelFile:
    """What a file holds. ``mismatch`` is the error to give if it then fails, or None."""

    estimator: BaseEstimator
    mismatch: str | None


def import_skops() -> ModuleType:
    """``skops.io`` walks all of scikit-learn, and would load torch and Dask on its way.

    They take longer than the rest of a small job, and more memory than the rest of a large one.
    """
    adapters = (f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask", "cupy"))
    unwanted = [name for name in adapters if name not in sys.modules]
    sys.modules.update(dict.fromkeys(unwanted))  # type: ignore[arg-type]  # None refuses an import
    try:
        return require("skops.io", extra="cli")
    finally:
        for name in unwanted:
            del sys.modules[name]


def write_model(estimator: BaseEstimator, path: Path, *, secret: bool = False) -> None:
    """Save with skops. Only its owner may read a file that is ``secret``."""
    if secret and path.is_file():  # The new file takes on these permissions.
        path.chmod(0o600)
    with atomic_path(path) as scratch:
        if secret and scratch != path:
            scratch.chmod(0o600)
        import_skops().dump(estimator, scratch, compression=zipfile.ZIP_DEFLATED)


def read_model(path: Path, trusted: Collection[str]) -> ModelFile:
    """Load a skops file that holds no other types than the harmless ones and ``trusted``."""
    skops = import_skops()
    content = path.read_bytes()  # Once, so that what is loaded is what was checked.
    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        if archive.testzip():
            raise zipfile.BadZipFile
        mismatch = _mismatch(path, archive.read("schema.json").decode())
    except Exception as error:  # Damage surfaces in zipfile and zlib as nearly any type of error.
        raise ValueError(
            f"{path} is not a whole skops file. Make one with 'privsub fit'; a pickle is never "
            "loaded, since it can run code."
        ) from error
    try:
        unknown = skops.get_untrusted_types(data=content)
        if not (foreign := sorted(set(unknown) - _TRUSTED - set(trusted))):
            with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
                return ModelFile(skops.loads(content, trusted=unknown), mismatch)
    except Exception as error:
        raise ValueError(f"{path} could not be loaded ({error}). {mismatch or ''}") from error
    raise ValueError(
        f"{path} holds {foreign[:5]}, which could run code, so it was not loaded. If you trust it, "
        f"load it in Python with skops.io.load. {mismatch or ''}"
    )


def _mismatch(path: Path, schema: str) -> str | None:
    from skops.io._protocol import PROTOCOL

    top, found = json.loads(schema), _SKLEARN_VERSION.search(schema)
    saved = {"skops": top["_skops_version"], "scikit-learn": found and found[1]}
    other = {name: own for name, own in saved.items() if own and own != version(name)}
    if top["protocol"] > PROTOCOL:
        return (
            f"{path} was saved by skops {saved['skops']}, in a later protocol than skops "
            f"{version('skops')} reads. Update it: pip install --upgrade skops."
        )
    if not other:
        return None
    return (
        f"{path} was saved with {' and '.join(f'{n} {own}' for n, own in other.items())}, and this "
        f"is {' and '.join(f'{name} {version(name)}' for name in other)}. Fit it again, or run: "
        f"pip install {' '.join(f'{name}=={own}' for name, own in other.items())}"
    )
