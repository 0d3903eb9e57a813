"""Progress bars for terminals and notebooks."""

import sys
import warnings
from typing import Any


def progress_bar(*args: Any, **options: Any) -> Any:
    """A tqdm bar: a widget in a notebook that has ipywidgets, and text anywhere else.

    With ``disable=None`` it shows in notebooks and terminals, and not in logs.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    if options.get("disable", False) is None and "ipykernel" in sys.modules:
        options["disable"] = False
    return tqdm(*args, **options)
