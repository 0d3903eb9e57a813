"""The result of an audit."""

import datetime
import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self, cast

import pandas as pd

from privsub._input.parameters import check_choice
from privsub._state.naming import public
from privsub._state.versions import FORMAT_VERSION, LIBRARY_VERSION, State, Versioned, upgraded
from privsub.report import _html, _text, _verdict
from privsub.report._records import OUTCOMES, LabelRecord, Outcome, Stage, Tables

_FORMAT = "privsub.PrivacyReport"
_TABLES = ("attacks", "labels", "measures", "utility", "classes", "learning", "pooling")


@public("privsub")
@dataclass(repr=False, kw_only=True)
class PrivacyReport(Versioned):
    """What :func:`audit` found. It holds figures and the names of labels and classes, never a row.

    Print it, show it in a notebook, or save it with :meth:`to_html` or :meth:`to_json`.

    Attributes
    ----------
    outcome : {"leaks", "label only", "none found", "inconclusive"}
        ``"leaks"`` if any check found more than the utility label gives away, and ``"label only"``
        if only that much was found. ``"inconclusive"`` if the attacks were too weak, or the rows
        too few, to say. With several private labels, the worst counts.
    passed : bool or None
        Whether every private label was shown to be under ``max_leakage``, if that was given.
    verdict, advice : str
        What was found, and what to try next.
    warnings : list of str
    label : str
        The private column that leaks most, which the headline figures describe.
    released, audited : str
        What was attacked, and the size of the data.
    date, privsub_version : str
    rows : dict
        How many rows there were to ``"fit"`` the estimator, ``"train"`` attackers and ``"test"``.
    confidence, max_leakage : float
    certificate : dict or None
        The fields of the audited estimator's :class:`Certificate`, if it has one.
    tables : dict
        The records behind :meth:`to_frame`.

    Notes
    -----
    In a report that privsub 0.1 saved, the parts that it did not have are None.
    """

    verdict: str
    warnings: list[str]
    label: str
    released: str
    rows: dict[str, int]
    confidence: float
    certificate: State | None
    tables: Tables
    outcome: Outcome | None = None
    passed: bool | None = None
    max_leakage: float | None = None
    advice: str | None = None
    audited: str | None = None
    date: str | None = field(default=None, compare=False)
    privsub_version: str | None = None

    # Not a field: it points at rows, so it stays out of the JSON and off the page.
    _exposed = cast(dict[str, list[int]] | None, None)

    @property
    def leakage(self) -> float:
        """The balanced accuracy, or R squared, of the worst attack on the released features."""
        return self._headline["leakage"]

    @property
    def leakage_interval(self) -> tuple[float, float]:
        """The confidence interval of :attr:`leakage`."""
        return self._headline["low"], self._headline["high"]

    @property
    def leakage_before(self) -> float:
        """The leakage of the raw features."""
        return _or_nan(self._headline["before"])

    @property
    def label_leakage(self) -> float:
        """What the true utility label alone gives away."""
        return _or_nan(self._headline["label_leakage"])

    @property
    def chance(self) -> float:
        """The leakage of a blind guess."""
        return self._headline["chance"]

    @property
    def privacy(self) -> float:
        """1 at chance, and 0 when the attacker is always right."""
        return self._headline["privacy"]

    @property
    def utility(self) -> float:
        """Accuracy, R squared or your first ``scoring`` after release; a mean over ``y``."""
        return self._utility("after")

    @property
    def utility_before(self) -> float:
        """The utility of the raw features."""
        return self._utility("before")

    def exposed_rows(self, label: str | None = None) -> list[int]:
        """The positions in ``X`` of the rows whose label an attacker was surest of, and right.

        They are the right ones among the guesses of the check "most exposed rows", the surest
        first, and mean something only where that check found a leak. They come from the test rows
        alone, so other rows like them are as exposed. A JSON file does not keep them.

        Parameters
        ----------
        label : str, optional
            The private column; by default the one that leaks most.
        """
        if self._exposed is None:
            raise ValueError("A report that was loaded from a file lists no rows. Audit again.")
        label = self.label if label is None else label
        check_choice("label", label, self._exposed)
        return list(self._exposed[label])

    def to_frame(self, table: str = "attacks") -> pd.DataFrame:
        """One of the report's tables.

        Parameters
        ----------
        table : str, default="attacks"
            ``"attacks"``: every attack, before and after. ``"labels"``: the worst attack on each
            private label, and its outcome. ``"measures"``: each check, with its interval.
            ``"utility"``. ``"classes"``: recall by private class. ``"learning"``: leakage by the
            attacker's training rows. ``"pooling"``: leakage by the rows that it sees together.
        """
        check_choice("table", table, _TABLES)
        return pd.DataFrame(self.tables.get(table, []))

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """The report as versioned JSON, also written to ``path`` if one is given."""
        fields = {"format": _FORMAT, "version": FORMAT_VERSION, **asdict(self)}
        return _saved(json.dumps(fields, indent=1, allow_nan=False), path)

    @classmethod
    def from_json(cls, source: str | os.PathLike[str]) -> Self:
        """Load a report from JSON text, or from the path of a file that holds it."""
        is_text = isinstance(source, str) and (
            not source or source.lstrip("\ufeff \t\r\n")[:1] in "{["
        )
        try:
            fields = json.loads(str(source).encode() if is_text else Path(source).read_bytes())
        except ValueError as error:
            raise ValueError(f"This is not a whole PrivacyReport: bad JSON ({error}).") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != _FORMAT:
            raise ValueError("This JSON is not a PrivacyReport; save one with report.to_json().")
        version = fields.pop("version", None)
        fields = upgraded(fields, version, "PrivacyReport")
        try:
            report = cls(**fields)
            repr(report)  # reads every table
        except (TypeError, LookupError, ValueError, AttributeError, StopIteration) as error:
            raise ValueError(f"This is not a whole PrivacyReport: {error!r}.") from None
        return report

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """A self-contained page with plots, also written to ``path``. Needs the ``plot`` extra."""
        from privsub.plotting._leakage import report_images

        return _saved(_html.page(self, report_images(self)), path)

    def __repr__(self) -> str:
        return _text.text(self)

    def _repr_html_(self) -> str:
        return _html.fragment(self)

    @property
    def _headline(self) -> LabelRecord:
        return next(record for record in self.tables["labels"] if record["label"] == self.label)

    def _utility(self, stage: Stage) -> float:
        """Each label's first metric is its main one."""
        firsts: dict[str, float] = {}
        for record in self.tables["utility"]:
            if record.get("task", "y") == "y":
                firsts.setdefault(record["label"], _or_nan(record[stage]))
        return sum(firsts.values()) / len(firsts) if firsts else math.nan


def compile_report(
    tables: Tables,
    caveats: list[str],
    *,
    released: str,
    audited: str,
    rows: dict[str, int],
    confidence: float,
    max_leakage: float | None,
    certificate: State | None,
    grouped: bool,
    exposed: dict[str, list[int]],
) -> PrivacyReport:
    """Sum the tables up, and put them in words."""
    labels = tables["labels"]
    worst = min(
        labels,
        key=lambda x: (OUTCOMES.index(x["outcome"]), x["privacy"], x["chance"] - x["leakage"]),
    )
    # The headline figures are those of the highest leakage, whatever its cause.
    headline = min(labels, key=lambda x: (x["privacy"], x["chance"] - x["leakage"]))
    for record in labels:
        record["summary"] = _verdict.summary(record, tables, grouped)
    report = PrivacyReport(
        outcome=worst["outcome"],
        passed=None if max_leakage is None else all(record["passed"] for record in labels),
        verdict=worst["summary"],
        advice=_verdict.advice(worst, certified=certificate is not None),
        warnings=_verdict.warnings(tables, certificate, grouped) + caveats,
        label=headline["label"],
        released=released,
        audited=audited,
        rows=rows,
        confidence=confidence,
        max_leakage=max_leakage,
        certificate=certificate,
        tables=tables,
        date=datetime.date.today().isoformat(),
        privsub_version=LIBRARY_VERSION,
    )
    report._exposed = exposed
    return report


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text
