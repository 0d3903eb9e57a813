"""The result of an audit."""

import json
import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd

from privsub._input.parameters import check_choice
from privsub._state.naming import public
from privsub._state.versions import FORMAT_VERSION, Versioned, upgraded
from privsub.evaluation import _render

_FORMAT = "privsub.PrivacyReport"
_TABLES = ("attacks", "labels", "utility", "classes", "learning", "pooling")


@public("privsub")
@dataclass(repr=False, kw_only=True)
class PrivacyReport(Versioned):
    """What :func:`audit` found. It holds figures and the names of labels and classes, never a row.

    Print it, show it in a notebook, or save it with :meth:`to_html` or :meth:`to_json`.

    Attributes
    ----------
    verdict : str
        What was found and what to try next.
    warnings : list of str
    label : str
        The private column that leaks most, which the headline figures describe.
    released : str
        What was attacked.
    rows : dict
        How many rows there were to ``"fit"`` the estimator, ``"train"`` attackers and ``"test"``.
    confidence : float
    certificate : dict or None
        The fields of the audited estimator's :class:`Certificate`, if it has one.
    tables : dict
        The records behind :meth:`to_frame`.
    """

    verdict: str
    warnings: list[str]
    label: str
    released: str
    rows: dict[str, int]
    confidence: float
    certificate: dict[str, Any] | None
    tables: dict[str, list[dict[str, Any]]]

    @property
    def leakage(self) -> float:
        """The balanced accuracy, or R squared, of the worst attack on the released features."""
        return self._headline("leakage")

    @property
    def leakage_interval(self) -> tuple[float, float]:
        """The confidence interval of :attr:`leakage`."""
        return self._headline("low"), self._headline("high")

    @property
    def leakage_before(self) -> float:
        """The leakage of the raw features."""
        return self._headline("before")

    @property
    def label_leakage(self) -> float:
        """What the true utility label alone gives away."""
        return self._headline("label_leakage")

    @property
    def chance(self) -> float:
        """The leakage of a blind guess."""
        return self._headline("chance")

    @property
    def privacy(self) -> float:
        """1 at chance, and 0 when the attacker is always right."""
        return self._headline("privacy")

    @property
    def utility(self) -> float:
        """An RBF SVM's accuracy, or R squared, on the released features; a mean over columns."""
        return self._utility("after")

    @property
    def utility_before(self) -> float:
        """The utility of the raw features."""
        return self._utility("before")

    def to_frame(self, table: str = "attacks") -> pd.DataFrame:
        """One of the report's tables.

        Parameters
        ----------
        table : str, default="attacks"
            ``"attacks"``: every attack, before and after. ``"labels"``: the worst attack on each
            private label. ``"utility"``. ``"classes"``: recall by private class. ``"learning"``:
            leakage by the attacker's training rows. ``"pooling"``: leakage by the number of one
            person's rows that it sees together.
        """
        check_choice("table", table, _TABLES)
        return pd.DataFrame(self.tables[table])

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

        return _saved(_render.page(self, report_images(self)), path)

    def __repr__(self) -> str:
        return _render.text(self)

    def _repr_html_(self) -> str:
        return _render.fragment(self)

    def _headline(self, key: str) -> float:
        value = next(row[key] for row in self.tables["labels"] if row["label"] == self.label)
        return math.nan if value is None else value

    def _utility(self, stage: str) -> float:
        values = [x[stage] for x in self.tables["utility"] if x["metric"] != "balanced accuracy"]
        return sum(values) / len(values) if values and None not in values else math.nan


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text
