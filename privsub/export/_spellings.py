"""Regular expressions, in the syntax of RE2, that stand in for ``strip`` and ``spelling_key``.

ONNX can neither trim a string nor fold its case, but it can match one.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from privsub._cells import spelling_key

_SPACE = r"[\t-\r\x1c-\x1f\x85\p{Z}]"
# Short enough that reading it cannot overflow.
NUMBER = r" *[-+]?(?:\d{1,30}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d\d?)? *"


def exactly(texts: Iterable[str]) -> str:
    """Any of these, with or without spaces around it."""
    return f"{_SPACE}*(?:{'|'.join(map(_literal, sorted(texts)))}){_SPACE}*"


def any_spelling(text: str) -> str:
    """Whatever has the same ``spelling_key``."""
    key = spelling_key(text)
    words = f"{_SPACE}+".join(map(_word, key.split()))
    stop = f"{_one_of('.')}?" if re.search(r"[^\W\d]$", key) else ""
    return f"{_SPACE}*(?:{words}{stop}|{_literal(text)}){_SPACE}*"


def _word(word: str) -> str:
    parts = []
    while word:
        # One character may stand for two, as the German sharp s does.
        size = 2 if word[:2] in _folded_from() else 1
        head, word = word[:size], word[size:]
        pieces = unicodedata.normalize("NFD", head)
        whole = _one_of(head)
        parts.append(f"(?:{whole}|{''.join(map(_one_of, pieces))})" if pieces[1:] else whole)
    return "".join(parts)


def _one_of(folded: str) -> str:
    own = folded if len(folded) == 1 else ""
    return f"[{_literal(own + _folded_from().get(folded, ''))}]"


@cache
def _folded_from() -> dict[str, str]:
    """The other characters that fold to each text, of those in Unicode's basic plane."""
    found: dict[str, str] = defaultdict(str)
    for character in map(chr, range(0x10000)):
        if (folded := unicodedata.normalize("NFKC", character).casefold()) != character:
            found[folded] += character
    return dict(found)


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)
