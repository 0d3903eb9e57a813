"""Progress bars for terminals and notebooks."""

import sys
import warnings

from tqdm import tqdm


def progress_bar(*args: object, **options: object) -> tqdm:
    """A tqdm bar: a widget in a notebook that has ipywidgets, and text anywhere else.

    With ``disable=None`` it shows in notebooks and terminals, and not in logs.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm import auto

    if options.get("disable", False) is None and "ipykernel" in sys.modules:
        options["disable"] = False
    return auto.tqdm(*args, **options)
