"""Running a command, and turning whatever goes wrong into one line and an exit status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from privsub.cli._arguments import make_parser
from privsub.cli._flags import flag_for

ERROR = 2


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


def _describe(error: Exception) -> object:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Nothing was written."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return error
    return f"{type(error).__name__}: {error}. Set PRIVSUB_DEBUG=1 to see where."


def _say(kind: str, message: object) -> None:
    if worded := getattr(message, "worded", None):  # It knows which settings it names.
        message = worded(lambda setting: flag_for(setting) or str(setting))
    print(f"privsub: {kind}: {' '.join(str(message).split())}", file=sys.stderr, flush=True)
