"""Refusing to copy to a release any column that is, or may be, the private label."""

import re
from collections.abc import Sequence

import pandas as pd

from privsub._cells import as_text, looks_like_identifier, looks_like_person, spelling_key

# With fewer rows to a value, a column could agree with the label by chance.
_LEAST_ROWS_TO_A_VALUE = 5


def letters(name: str) -> str:
    """Names are compared by their letters alone, as a file's columns are matched."""
    return "".join(filter(str.isalnum, spelling_key(name)))


def check_kept_names(keep: Sequence[str], private: Sequence[str], read: Sequence[str]) -> None:
    for name in keep:
        if re.fullmatch(r"released\d+", name):
            raise ValueError(f"--keep {name} has the name of an output column. Rename it.")
        if letters(name) in map(letters, private):
            raise ValueError(f"--keep {name} would write out a private column. Leave it out.")
        if letters(name) in map(letters, read):
            raise ValueError(
                f"--keep {name} would write out, as it is, a column that the model desensitizes. "
                "Keep only columns such as an id."
            )


def check_kept_cells(kept: pd.DataFrame, private: pd.DataFrame | None) -> None:
    """``private`` has those private columns that the file has; None if their names are unknown."""
    for name, cells in kept.items():
        text = as_text(cells)
        if private is None:
            if not (text.is_unique and looks_like_identifier(cells)):
                raise ValueError(
                    f"--keep {name} could be the private column, as the model was fitted on a "
                    "label without a name. Say which columns are private, with --private."
                )
            continue
        for label, values in private.items():
            pairs = pd.DataFrame({"kept": text, "label": as_text(values).map(spelling_key)})
            pairs = pairs[pairs["label"] != ""]
            n_kept, n_classes = pairs.nunique()
            repeats = len(pairs) >= max(20, _LEAST_ROWS_TO_A_VALUE * n_kept)
            determines = repeats and len(pairs.drop_duplicates()) == n_kept
            # A person's id fixes their sex too, but shows it only to those who know it already.
            restates = determines and (n_kept == n_classes or not looks_like_person(cells))
            if n_classes > 1 and (restates or (pairs["kept"] == pairs["label"]).all()):
                raise ValueError(
                    f"--keep {name} would give away the private column {label!r} in every row. "
                    "Leave it out."
                )
