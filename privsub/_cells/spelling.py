"""When two typings are one value, and which cells are gaps."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "?", "#div/0!", "#value!", "#ref!")
# These are a gap among numbers and dates, and may well be a class among words.
MISSING_NUMBER = (
    *("none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "-nan", "NaT", "#na"),
    *("inf", "+inf", "-inf", "infinity", "-infinity", "#num!", "#name?", "#null!"),
)
FLAGS = {"true": "1", "false": "0"}
_FINAL_STOP = re.compile(r"(?<=[^\W\d])\.$")


def spelling_key(text: str) -> str:
    """The text without case, width, extra spaces or a full stop after its last letter."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return _FINAL_STOP.sub("", " ".join(words))


def gap_marks(marks: Iterable[str] | None) -> set[str]:
    """The usual spellings of each mark: to look them up is quicker than to fold every cell."""
    given = MISSING if marks is None else [marks] if isinstance(marks, str) else marks
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    spellings = {case(str(mark)) for mark in given for case in cases}
    return spellings | ({"", "NaN"} if "nan" in spellings else {""})


def na_is_a_code(cells: Iterable[str]) -> bool:
    """Whether NA stands among its like, as North America does beside EU and APAC."""
    distinct = set(cells)
    others = [cell for cell in distinct if cell and cell.casefold() not in MISSING]
    is_code = (re.fullmatch("[A-Z]{2,5}", cell) and cell.lower() not in FLAGS for cell in others)
    return "NA" in distinct and bool(others) and all(is_code)
