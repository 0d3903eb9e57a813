"""Whether a column names its rows, or the people that they come from."""

import re

import numpy as np
import pandas as pd

from privsub._cells.guess import guess_values
from privsub._cells.spelling import gap_marks
from privsub._cells.values import as_matrix, as_text

_KEY = "(?:id|ids|uuid|guid|key|identifier|hash)"
_NUMBER = f"(?:{_KEY}|no|nr|nbr|num|number|code|name|idx|index|ref)"
_PERSON = (
    "(?:patient|subject|subj|user|person|participant|customer|cust|client|member|employee|student"
    "|pupil|speaker|respondent|individual|volunteer|writer|author|driver|player|worker|donor"
    "|borrower|applicant|athlete|annotator|rater|reviewer|visitor)"
)
_OWN = "(?:ssn|mrn|pid|uid|usubjid|e ?mail(?: address)?|(?:tele)?phone(?: number)?|full name)"
# These match a name in lower case, with single spaces between its words.
_ID_NAME = re.compile(rf"(?:.* )?(?:id|uuid|guid|{_OWN})(?: \d+)?|id .*|index|unnamed 0")
_PERSON_KEY = re.compile(
    rf"(?:.* )?(?:{_PERSON}|account|household|family|device|pt|emp) ?{_NUMBER}"
    rf"|{_KEY} ?{_PERSON}|{_KEY}|{_OWN}"
)
_PERSON_VALUE = re.compile(rf"[^@\s]+@[^@\s]+\.\w+|(?:{_PERSON}|sub|pat)[ _-]?\d+", re.IGNORECASE)
_SCHOOL_SUBJECT = re.compile(r"(?i)math|english|science|history|physics|biology|chemistry|\bart")


def looks_like_identifier(column: pd.Series) -> bool:
    """Whether it is an id or free text: by its name, or by values that name or count the rows."""
    values = _known_values(column)
    if values is None:
        return False
    name = _words(column.name)
    if (_ID_NAME.fullmatch(name) or _PERSON_KEY.fullmatch(name)) and values.nunique() > 10:
        return True
    if values.dtype.kind != "f":
        return values.nunique() > max(20, len(values) / 2)
    counts_rows = values.is_monotonic_increasing or np.ptp(values.to_numpy()) < 4 * len(values)
    return values.nunique() > max(20, 0.98 * len(values)) and bool(counts_rows)


def looks_like_person(column: pd.Series) -> bool:
    """Whether it says whose row each is, and people have several rows."""
    values = _known_values(column)
    if values is None or not 2 <= (n_distinct := values.nunique()) <= 0.95 * len(values):
        return False
    name, distinct = _words(column.name), as_text(values.drop_duplicates())
    if _PERSON_KEY.fullmatch(name) or all(map(_PERSON_VALUE.fullmatch, distinct)):
        return True
    if not re.fullmatch(f"{_PERSON}|name", name) or any(map(_SCHOOL_SUBJECT.match, distinct)):
        return False
    # A column called student or member may say yes or no, or of which sort.
    return n_distinct >= (3 if distinct.str.contains(r"\d").all() else 4)


def _known_values(column: pd.Series) -> pd.Series | None:
    """Whole numbers or text, without gaps. None for dates, fractions and vectors."""
    gaps = gap_marks(None)
    top = guess_values(column.head(20))  # which spares most columns the reading of the rest
    if top is not None and top.dtype.kind == "f" and (top % 1 > 0).mean() > 0.5:
        return None
    if (values := guess_values(column)) is None:
        if as_matrix(column, gaps) is not None:
            return None
        cells = as_text(column)
        return cells[~cells.isin(gaps)]
    values = values.dropna()
    if values.dtype.kind == "M" or not len(values) or (values % 1 != 0).any():
        return None
    return as_text(column.dropna()) if values.abs().max() >= 2**53 else values


def _words(name: object) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", str(name)).replace("#", " no")
    return " ".join(re.findall(r"[^\W_]+", spaced)).casefold()
