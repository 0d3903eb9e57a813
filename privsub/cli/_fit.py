"""``privsub fit``."""

import argparse

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import Pipeline

import privsub
from privsub._system.optional import require
from privsub.cli._columns import Encoding, plan_encoding
from privsub.cli._labels import Labelled
from privsub.cli._model_file import save_model
from privsub.cli._shared import LEAK, audit_rows, check_reports, read_labelled, say_columns

METHODS = ("utility", "general", "certified", "rdca")
_HELD_OUT = 0.4
_MOST_HELD_OUT = 30_000


def fit(options: argparse.Namespace) -> int:
    """Fit a desensitizer on 60% of the rows, save it, and audit it on the others.

    The exit status is 1 only if --max-leakage is given and not met.
    """
    check_reports(options, [options.data])
    require("skops.io", extra="cli")
    table, data = read_labelled(options, Encoding(), strict=True)
    hide = _desensitizer(data, options)
    own, held = _hold_out(data, options.seed)
    encoding = plan_encoding(data.features.iloc[own], options.use, options.classes)
    say_columns(list(table), encoding.remarks | data.remarks)

    X = encoding.prepared(data.features)
    metadata = data.metadata(own)
    if not isinstance(hide, privsub.CertifiedDesensitizer):
        metadata.pop("groups", None)
    pipeline = Pipeline([("encode", encoding.encoder()), ("hide", hide)])
    with config_context(enable_metadata_routing=False):
        pipeline.fit(
            X.iloc[own], data.y(own), **{f"hide__{name}": value for name, value in metadata.items()}
        )
    print(
        f"Fitted {type(hide).__name__} on {len(own):,} rows. The audit uses {len(held):,} others.\n"
    )
    report = audit_rows(pipeline, X, data, held, options)
    save_model(pipeline, options.private, encoding.dates or [], options.output)
    print(f"\nWrote {options.output}.")
    return LEAK if report.passed is False else 0


def _desensitizer(data: Labelled, options: argparse.Namespace) -> BaseEstimator:
    method = options.method or ("utility" if options.utility else "general")
    if method == "utility" and not options.utility:
        raise ValueError("--method utility keeps one task, so name its column with --utility.")
    serves_a_task = method == "utility" or (method == "certified" and bool(options.utility))
    if options.graded and method != "utility":
        raise ValueError("--graded is for --method utility.")
    if options.strength is not None and (serves_a_task or method == "rdca"):
        raise ValueError("--strength is for --method general.")
    if method == "rdca":
        return privsub.RDCADesensitizer(sensitive_type=data.private_kinds)
    hide: BaseEstimator
    if serves_a_task:
        hide = privsub.UtilityDesensitizer(
            margin=None if options.graded else "auto", utility_type=data.utility_kinds
        )
    else:
        try:
            require("torch", extra="torch")
        except ImportError as error:
            raise ImportError(f"Name a task with --utility, or install more. {error}") from error
        hide = privsub.GeneralDesensitizer(
            strength=1.0 if options.strength is None else options.strength
        )
    hide.set_params(sensitive_type=data.private_kinds, random_state=options.seed)
    return (
        privsub.CertifiedDesensitizer(hide, random_state=options.seed)
        if method == "certified"
        else hide
    )


def _hold_out(data: Labelled, seed: int) -> tuple[np.ndarray, np.ndarray]:
    n_rows = len(data.features)
    groups = np.arange(n_rows) if data.groups is None else data.groups.to_numpy()
    if len(set(groups)) < 5:
        raise ValueError("There are too few rows or groups to fit a model and audit it. Give more.")
    share = min(_HELD_OUT, _MOST_HELD_OUT / n_rows)
    return next(
        GroupShuffleSplit(1, test_size=share, random_state=seed).split(groups, groups=groups)
    )
