"""When two typings are one value."""

import re
import unicodedata

_FINAL_STOP = re.compile(r"(?<=[^\W\d])\.$")


def spelling_key(text: str) -> str:
    """The text without case, width, extra spaces or a full stop after its last letter."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return _FINAL_STOP.sub("", " ".join(words))
