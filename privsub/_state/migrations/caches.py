"""What the first release left in the image cache, and in pickles that point into it.

Neither has a format version, so each is known by its content.
"""

import warnings
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError

import numpy as np

from privsub._input.types import Array
from privsub._state.migrations.types import State


def older_pixels(entry: Path) -> Array | None:
    """Those of a whole entry in version 1 of NumPy's format, which had no checksum."""
    # NumPy parses its header as Python.
    with suppress(OSError, ValueError, SyntaxError, TokenError), entry.open("rb") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.load(entry)
    return None


def upgraded_images(state: State) -> State:
    """The state of ``_CachedImages``. Wrong pixels cannot be mended without their sources."""
    if Path(state["folder"]).name.startswith("dicom-"):
        warnings.warn(
            "These images were cached by an earlier DICOM reader, which misread colour, padding, "
            "functional groups and some lookup tables. Call the loader again.",
            stacklevel=3,
        )
    return state
