"""The ``privsub`` command: its flags, and how a run ends.

Whatever goes wrong becomes one line and an exit status, and a failed run leaves no file that
could pass for its result.
"""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

import privsub
from privsub.cli._audit import audit
from privsub.cli._demo import demo
from privsub.cli._fit import METHODS, fit
from privsub.cli._model import export
from privsub.cli._reporting import flag_for
from privsub.cli._transform import transform

# --------------------------------------------------------------------------------------------------
# The commands and their flags.

_GROUPS = "whose row it is, where one person has several"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"privsub: error: {message}. See '{self.prog} --help'.\n")


def make_parser() -> argparse.ArgumentParser:
    """With no command, the demonstration runs."""
    parser = _Parser(prog="privsub", description=privsub.__doc__)
    parser.add_argument("--version", action="version", version=f"privsub {privsub.__version__}")
    parser.set_defaults(run=demo)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    made = {}
    for run in (audit, fit, transform, export, demo):
        summary = (run.__doc__ or "").partition("\n")[0].replace("%", "%%")
        made[run.__name__] = commands.add_parser(
            run.__name__, help=summary, description=run.__doc__
        )
        made[run.__name__].set_defaults(run=run)

    for name in ("transform", "export"):
        made[name].add_argument("model", type=Path, help="a file that 'privsub fit' wrote")
    for name in ("audit", "fit", "transform"):
        _add_table(made[name])
    for name in ("audit", "fit"):
        _add_labels(made[name])
    for name, kind in (
        ("fit", ".skops (or, with --method table, .csv or .parquet)"),
        ("transform", ".csv or .parquet"),
        ("export", ".onnx"),
    ):
        made[name].add_argument(
            "-o",
            "--output",
            type=Path,
            required=True,
            metavar="FILE",
            help=f"the {kind} file to write",
        )

    made["audit"].add_argument(
        "--model",
        type=Path,
        metavar="FILE",
        help="attack this model's output, and not the table as it is",
    )
    add = made["fit"].add_argument
    add(
        "--method",
        choices=METHODS,
        help="by default certified with --max-leakage, else utility with --utility, else general",
    )
    add(
        "--graded",
        action="store_true",
        help="release a score that ranks, in place of a decision",
    )
    add(
        "--strength",
        type=float,
        help="with the general or table method: more hides more and keeps less (1 by default)",
    )
    _add_columns(made["fit"], "--use", "use these even though they look like identifiers")
    _add_columns(made["fit"], "--keep", "with the table method, leave these unchanged")
    _add_columns(made["transform"], "--keep", "copy these to the output as they are, such as an id")
    _add_columns(made["transform"], "--private", "what is private, if the model does not say")
    made["transform"].add_argument("--groups", metavar="COLUMN", help=_GROUPS)
    return parser


def _add_columns(
    parser: argparse.ArgumentParser, flag: str, text: str, required: bool = False
) -> None:
    parser.add_argument(
        flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=text, required=required
    )


def _add_labels(parser: argparse.ArgumentParser) -> None:
    _add_columns(parser, "--private", "what must stay hidden", required=True)
    _add_columns(parser, "--utility", "what should stay predictable")
    _add_columns(parser, "--drop", "leave these out")
    _add_columns(parser, "--continuous", "labels that are quantities")
    _add_columns(parser, "--classes", "labels or codes whose values are classes")
    add = parser.add_argument
    whose = parser.add_mutually_exclusive_group().add_argument
    whose("--groups", metavar="COLUMN", help=_GROUPS)
    whose("--no-groups", action="store_true", help="each row is another person's")
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add(
        "--max-leakage",
        type=float,
        metavar="SHARE",
        help="pass only if leakage is shown to be under this, such as 0.6",
    )
    add("--html", type=Path, metavar="FILE", help="write the report as a page")
    add("--json", type=Path, metavar="FILE", help="write the report as JSON")
    add("--name-classes", action="store_true", help="name the private classes in those two files")
    add("--seed", type=int, default=0, help="seeds the split, the model and the attacks")


def _add_table(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a CSV, Parquet or Excel file")
    add = parser.add_argument_group("for a file that is ambiguous").add_argument
    add(
        "--separator",
        metavar="CHARACTER",
        type=lambda text: text.replace(r"\t", "\t"),
        help=r"such as ';' or '\t'",
    )
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--day-first", action="store_const", const=True, help="01/02/2024 is in February")
    add(
        "--month-first",
        action="store_const",
        const=False,
        dest="day_first",
        help="it is in January",
    )
    add(
        "--missing",
        nargs="+",
        action="extend",
        metavar="MARK",
        help="what marks a gap, in place of NA, N/A, NaN, null, ? and #N/A",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


# --------------------------------------------------------------------------------------------------
# After a run that failed, keeping an earlier run's files from passing for its answer.


class Leftovers:
    """The files that a command is to write, as they were before it ran. Inputs are none of them."""

    def __init__(self, options: argparse.Namespace) -> None:
        given = {name: path for name, path in vars(options).items() if isinstance(path, Path)}
        inputs = [_stamp(given[name]) for name in ("data", "model") if name in given]
        self._earlier = [
            (name, given[name], stamp)
            for name in ("html", "json", "output")
            if name in given and (stamp := _stamp(given[name])) and stamp not in inputs
        ]

    def set_aside(self) -> Iterator[str]:
        """Rename each report that is still there, and say which files are an earlier run's.

        A model or a table keeps its name, since something may be running on it.
        """
        for name, path, stamp in self._earlier:
            if _stamp(path) != stamp:
                continue
            fate = "is unchanged"
            with suppress(OSError):
                if name != "output":
                    names = (path.with_name(f"{path.name}.old{n or ''}") for n in count())
                    fate = f"is now {path.rename(next(x for x in names if not os.path.lexists(x)))}"
            yield f"{path} was not made by this run, and {fate}."


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """What changes when a file is replaced; None if there is none."""
    if not os.path.isfile(path):
        return None
    found = path.stat()
    return found.st_dev, found.st_ino, found.st_mtime_ns


# --------------------------------------------------------------------------------------------------
# Running a command, and turning whatever goes wrong into one line and an exit status.

ERROR = 2


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal may lack the letters of a column's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = make_parser().parse_args(arguments)
    leftovers = Leftovers(options)
    status, problem = _run(options)
    remarks = list(leftovers.set_aside()) if status else []
    if problem:
        _say("error", problem, *remarks)
    elif remarks:
        print(*remarks)
    return status


def _run(options: argparse.Namespace) -> tuple[int, object]:
    """The exit status, and the error if there was one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("default", category=UserWarning)
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            return options.run(options), None
        except KeyboardInterrupt:
            return 130, "Interrupted."
        # Status 1 means a leak, so no exception may escape with Python's own status.
        except Exception as error:
            if os.environ.get("PRIVSUB_DEBUG"):
                raise
            return ERROR, _describe(error)


def _describe(error: Exception) -> object:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Nothing was written."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return error
    return f"{type(error).__name__}: {error}. Set PRIVSUB_DEBUG=1 to see where."


def _say(kind: str, message: object, *more: str) -> None:
    if worded := getattr(message, "worded", None):  # It knows which settings it names.
        message = worded(lambda setting: flag_for(setting) or str(setting))
    print(
        f"privsub: {kind}: {' '.join([*str(message).split(), *more])}", file=sys.stderr, flush=True
    )
