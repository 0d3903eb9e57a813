"""What the image loaders do about files that they cannot use."""

import sys
import warnings
from pathlib import Path

from privsub._input.parameters import check_choice


class Problems:
    """Stops at the first unusable file, or with ``errors="skip"`` lists them all."""

    def __init__(self, errors: str) -> None:
        check_choice("errors", errors, ("raise", "skip"))
        self.skip = errors == "skip"
        self.skipped: dict[str, str] = {}

    def add(self, path: Path, problem: str) -> None:
        """Record a problem, whose text names the file."""
        if not self.skip:
            raise ValueError(f"{problem} Replace the file, or pass errors='skip' to leave it out.")
        self.skipped[str(path)] = problem

    def __contains__(self, path: Path) -> bool:
        return str(path) in self.skipped

    def report(self, n_left: int) -> None:
        """Warn once of all the skipped files, or raise if no image is left."""
        first = " ".join(list(self.skipped.values())[:3])
        if not n_left:
            raise ValueError(f"None of the images can be used. {first}")
        if self.skipped:
            warn(
                f"Skipped {len(self.skipped)} of {len(self.skipped) + n_left} images; the "
                f"result's `skipped` lists them all. {first}"
            )


def warn(message: str | UserWarning) -> None:
    """Warn from the user's line, whichever loader it called."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("privsub."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
