"""What becomes of each column of a table: a number, some indicators, or nothing."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|ssn|mrn|index|e?mail|phone)($|[\W_]))|[a-z]I[Dd]$"
)
_MOST_CATEGORIES = 100
# A value that only a row or two has would be theirs, and the model file names its categories.
_LEAST_ROWS_IN_CATEGORY = 3


@dataclass
class Encoding:
    """The columns that a model reads, and a remark on every column that was considered."""

    numbers: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    # Which of the numbers are dates. A model that was made in Python does not say.
    dates: list[str] | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.categories]

    def encoder(self) -> ColumnTransformer:
        """Only scikit-learn's own steps, so that the model loads and exports anywhere."""
        fill = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot = OneHotEncoder(
            categories=list(self.categories.values()), handle_unknown="ignore", sparse_output=False
        )
        steps = [
            ("numbers", make_pipeline(fill, StandardScaler()), self.numbers),
            ("text", one_hot, list(self.categories)),
        ]
        return ColumnTransformer([step for step in steps if step[2]])

    def prepared(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns as the encoder takes them: floats, and text in its own spelling."""
        for name in self.numbers:
            is_date = table[name].dtype.kind == "M"
            if self.dates is not None and is_date != (name in self.dates) and table[name].count():
                found, fitted = ("dates", "numbers") if is_date else ("numbers", "dates")
                raise ValueError(
                    f"The column {name!r} holds {found}, and the model was fitted on {fitted}. A "
                    f"spreadsheet can save a date as a serial number: format it as {fitted}."
                )
        numbers = {name: as_numbers(table[name]) for name in self.numbers}
        text = {
            name: respelt(as_text(table[name]), known) for name, known in self.categories.items()
        }
        return pd.DataFrame(numbers | text)


def plan_encoding(table: pd.DataFrame, use: Collection[str], exact: Collection[str]) -> Encoding:
    """Decide on each column. Those in ``use`` are features however like identifiers they look.

    In those of ``exact``, no two spellings are one value.
    """
    plan = Encoding(dates=[name for name, column in table.items() if column.dtype.kind == "M"])
    for name, column in table.items():
        n_gaps = int(column.isna().sum())
        if column.nunique(dropna=False) < 2:
            plan.remarks[name] = "left out, as it never varies"
        elif name not in use and is_identifier(column):
            plan.remarks[name] = "left out, as it looks like an identifier (--use keeps it)"
        elif is_text(column):
            text = column if name in exact else unified(column)
            counts = text.fillna("").value_counts()
            known = sorted(counts[counts >= _LEAST_ROWS_IN_CATEGORY].index[:_MOST_CATEGORIES])
            plan.remarks[name] = (
                f"text, as {len(known)} indicators"
                if known
                else "left out, as its values are all rare"
            )
            if known:
                plan.categories[name] = known
            if 0 < len(known) < len(counts):
                plan.remarks[name] += f"; {len(counts) - len(known):,} rare value(s) get none"
            plan.remarks[name] += merged_remark(column, text)
        else:
            plan.numbers.append(name)
            plan.remarks[name] = (
                "dates, as days, scaled" if column.dtype.kind == "M" else "numbers, scaled"
            )
            if n_gaps:
                plan.remarks[name] += f"; {n_gaps:,} gap(s) filled with the median, and flagged"
            if _all_differ(column):
                plan.remarks[name] += "; nearly all differ, so --drop it if it is an identifier"
    if not plan.columns:
        raise ValueError(
            "No column is left to use as a feature. Name one with --use, or drop fewer."
        )
    return plan


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufM"


def is_identifier(column: pd.Series) -> bool:
    """By its name, or by values that name or count the rows."""
    values = column.dropna()
    if _ID_NAME.search(str(column.name)) and values.nunique() > 10:
        return True
    if is_text(column):
        return values.nunique() > max(20, len(values) / 2)
    if not _all_differ(column):
        return False
    return bool(values.is_monotonic_increasing or np.ptp(values.to_numpy()) < 4 * len(values))


def _all_differ(column: pd.Series) -> bool:
    values = column.dropna()
    return (
        column.dtype.kind == "f"
        and (values % 1 == 0).all()
        and values.nunique() > max(20, 0.98 * len(values))
    )


def as_numbers(column: pd.Series) -> pd.Series:
    """Dates become days since 1970."""
    if column.dtype.kind == "M":
        return (column - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
    return column.astype(float).replace([np.inf, -np.inf], np.nan)


def as_text(column: pd.Series) -> pd.Series:
    """Whatever type a file gave the cells, with the empty string for a gap."""
    cells = column.astype(object)
    return cells.mask(cells.isna(), "").map(str).astype(object)


def respelt(text: pd.Series, known: Collection[str]) -> pd.Series:
    """Each cell in its ``known`` spelling, where it differs from that only in how it was typed."""
    spellings = _first_spellings(known)
    lookup = {cell: spellings.get(_key(cell), cell) for cell in text.dropna().unique()}
    return text.map(lookup | {name: name for name in known}).astype(object)


def unified(text: pd.Series) -> pd.Series:
    """Each cell in the commonest of its spellings."""
    return respelt(text, list(_first_spellings(text.value_counts().index).values()))


def merged_remark(before: pd.Series, after: pd.Series) -> str:
    """What to add to a column's remark if some of its cells were respelt."""
    changed = before.index[before.notna() & (before != after)]
    if not len(changed):
        return ""
    return (
        f"; {before[changed[0]]!r} is read as {after[changed[0]]!r}, and {len(changed):,} cell(s) "
        "are respelt in all (--classes keeps them apart)"
    )


def _first_spellings(cells: Iterable[str]) -> dict[str, str]:
    return {_key(cell): cell for cell in reversed(list(cells))}


def _key(cell: str) -> str:
    """Without case, width, extra spaces or a final full stop."""
    words = unicodedata.normalize("NFKC", cell).casefold().split()
    return re.sub(r"(?<=[^\W\d])\.$", "", " ".join(words))
