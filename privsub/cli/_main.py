"""Running a command, and turning whatever goes wrong into one line and an exit status."""

import io
import os
import re
import sys
import warnings
from collections.abc import Sequence

from privsub.cli._arguments import make_parser

ERROR = 2

# Messages name Python's parameters, and these are their flags.
_FLAGS = {
    r"day_first=True": "--day-first",
    r"day_first=False": "--month-first",
    r"sensitive_type='continuous'": "--continuous COLUMN",
    r"sensitive_type='categorical'": "--classes COLUMN",
    r"text=\[('.*?')\]": r"--classes \1",
    r"\b(decimal|encoding|separator|missing|sheet)=": r"--\1 ",
    r"sensitive_features \(column ('.*?')\)": r"The private column \1",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal may lack the letters of a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = make_parser().parse_args(arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("default", category=UserWarning)
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            return options.run(options)
        except KeyboardInterrupt:
            _say("error", "Interrupted.")
            return 130
        # Status 1 means a leak, so no exception may escape with Python's own status.
        except Exception as error:
            if os.environ.get("PRIVSUB_DEBUG"):
                raise
            _say("error", _describe(error))
            return ERROR


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}. Set PRIVSUB_DEBUG=1 to see where."


def _say(kind: str, message: object) -> None:
    line = " ".join(str(message).split())
    for parameter, flag in _FLAGS.items():
        line = re.sub(parameter, flag, line)
    print(f"privsub: {kind}: {line}", file=sys.stderr, flush=True)
