"""The commands and their flags."""

import argparse
from pathlib import Path
from typing import NoReturn

import privsub
from privsub.cli._audit import audit
from privsub.cli._demo import demo
from privsub.cli._export import export
from privsub.cli._fit import fit
from privsub.cli._methods import METHODS
from privsub.cli._transform import transform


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
    add("--groups", metavar="COLUMN", help="whose row it is, where one person has several")
    add("--weights", metavar="COLUMN", help="how much each row counts")
    add(
        "--max-leakage",
        type=float,
        metavar="SHARE",
        help="pass only if leakage is shown to be under this, such as 0.6",
    )
    add("--html", type=Path, metavar="FILE", help="write the report as a page")
    add("--json", type=Path, metavar="FILE", help="write the report as JSON")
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
