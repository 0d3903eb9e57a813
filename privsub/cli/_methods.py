"""Which desensitizer the flags of ``privsub fit`` ask for."""

import argparse

from sklearn.base import BaseEstimator

import privsub
from privsub._system.optional import require
from privsub.cli._labels import Labelled

METHODS = ("utility", "general", "certified", "table", "rdca")
_CELLS_OF_A_SCORE = 8


def make_desensitizer(data: Labelled, options: argparse.Namespace) -> BaseEstimator:
    """By default the certified one for a limit, else the one for a task or for any task."""
    usual = "utility" if options.utility else "general"
    can_prove = options.max_leakage is not None and not data.has_a_private_quantity
    method = options.method or ("certified" if can_prove and options.strength is None else usual)
    searches = method == "certified" and options.max_leakage is not None
    inner = usual if method == "certified" and not searches else method
    if method == "utility" and not options.utility:
        raise ValueError("--method utility keeps one task, so name its column with --utility.")
    if options.graded and not (options.utility and (method == "utility" or searches)):
        raise ValueError("--graded is for --method utility, or --max-leakage with --utility.")
    if options.strength is not None and inner not in ("general", "table"):
        raise ValueError("--strength is for --method general or table.")

    hide = _build(inner, options)
    settings = {
        "sensitive_type": data.private_kinds,
        "utility_type": data.utility_kinds or None,
        "strength": options.strength,
        "random_state": options.seed,
    }
    taken = hide.get_params(deep=False)
    hide.set_params(
        **{k: value for k, value in settings.items() if k in taken and value is not None}
    )
    return (
        hide if inner == method else privsub.CertifiedDesensitizer(hide, random_state=options.seed)
    )


def _build(method: str, options: argparse.Namespace) -> BaseEstimator:
    match method:
        case "utility":
            return privsub.UtilityDesensitizer(margin=None if options.graded else "auto")
        case "certified":
            n_cells = _CELLS_OF_A_SCORE if options.graded else None
            return privsub.CertifiedDesensitizer(n_cells=n_cells, max_leakage=options.max_leakage)
        case "table":
            return privsub.TableDesensitizer()
        case "rdca":
            return privsub.RDCADesensitizer()
    try:
        require("torch", extra="torch")
    except ImportError as error:
        raise ImportError(f"Name a task with --utility, or install more. {error}") from error
    return privsub.GeneralDesensitizer()
