"""The result of an audit."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from string import Formatter
from typing import Self

import pandas as pd

from privsub._input.parameters import check_choice
from privsub._persistence.versions import FORMAT_VERSION, State, Versioned, public, upgraded
from privsub._utils.errors import Setting
from privsub._utils.files import atomic_path
from privsub.report import _html, _text
from privsub.report._records import (
    GIVEN_FEATURES,
    Contents,
    FidelityRecord,
    FileRecord,
    LabelRecord,
    Stage,
    Tables,
)

_FORMAT = "privsub.PrivacyReport"
_WORST_OF_A_KIND = 3


@public("privsub")
class PrivacyReport(Contents, Versioned):
    """What :func:`audit` found. It holds figures and names of columns, never a row or a person.

    Print it, show it in a notebook, or save it with :meth:`to_html` or :meth:`to_json`. Private
    classes may be people, so it numbers them. ``to_frame("classes")`` has the key, which is never
    saved.

    Attributes
    ----------
    outcome : {"leaks", "label only", "none found", "inconclusive"}
        ``"leaks"`` if any check found more than the utility label gives away, or rows whose
        label is read outright. ``"label only"`` if no more than that label gives was found.
        ``"inconclusive"`` if the attacks were too weak, or the rows too few, to say. With several
        private labels, the worst counts.
    passed : bool or None
        Whether every private label was shown to be under ``max_leakage``, if that was given.
    verdict, advice : str
        What was found, and what to try next.
    certainty : str
        The last sentences of the verdict, which say how sure it is.
    warnings : list of str
    label : str
        The private column that leaks most, which the headline figures describe.
    released, audited : str
        What was attacked, and the size of the data.
    source : dict
        What :meth:`with_source` recorded.
    date, privsub_version : str
    rows : dict
        How many rows there were to ``"fit"`` the estimator, ``"train"`` attackers and ``"test"``.
    confidence, max_leakage : float
    certificate : dict or None
        The fields of the audited estimator's :class:`Certificate` and its ``parity_gap``, if
        it has one.
    beyond_certificate : str or None
        What that certificate does not cover.
    tables : dict
        The records behind :meth:`to_frame`.

    Examples
    --------
    >>> import numpy as np
    >>> from privsub import PrivacyReport, audit
    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> report = audit(None, X, None, sensitive_features=X[:, 0] > 0, attack="linear")
    >>> report.allows_release
    False
    >>> PrivacyReport.from_json(report.to_json()) == report
    True
    """

    # Not fields, so they stay out of the JSON. The first has a name for each record of a class, and
    # the second points at rows.
    _class_names: list[str] | None = None
    _exposed: dict[str, list[int]] | None = None
    _remedies: Sequence[str] = ()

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
        """Accuracy, R squared or your first ``scoring`` after release; a mean over ``y``.

        Without ``y`` it is the neighbour recall, if there is one.
        """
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

    def proxies(self, label: str | None = None) -> pd.DataFrame:
        """The columns that give a private label away, worst first. It is empty if none does.

        Parameters
        ----------
        label : str, optional
            The private column; by default the one that leaks most.

        Returns
        -------
        DataFrame
            Indexed by column. ``alone`` is the leakage of the column by itself, and ``added`` is
            what it adds to the others, leaving out its copies. ``partner`` names the columns with
            which it leaks only together. ``released`` is False where the release has no named
            columns, so that the raw ones were measured.
        """
        label = self.label if label is None else label
        check_choice("label", label, [record["label"] for record in self.tables["labels"]])
        own = [record for record in self.tables["proxies"] if record["label"] == label]
        columns = ["column", "alone", "added", "partner", "released"]
        return pd.DataFrame(own, columns=columns).set_index("column")

    def with_source(
        self,
        *,
        files: Iterable[str | os.PathLike[str]] = (),
        left_out: Mapping[str, str] | None = None,
        fitted_on_rows: bool | None = None,
        output: str | os.PathLike[str] | None = None,
    ) -> Self:
        """A copy that also says where the audited rows came from.

        Parameters
        ----------
        files : list of paths
            Each is recorded by its name, without its folder, and its SHA-256.
        left_out : dict, optional
            For each column that was not audited, why.
        fitted_on_rows : bool, optional
            Whether these rows also fitted the model. By default, what the audit knew.
        output : path, optional
            The model or table that the report clears, recorded as ``files`` are. Without one, an
            audited table is itself the release, and the verdict asks to remove what was left out.
        """
        paths = [files] if isinstance(files, str | os.PathLike) else files
        known = self.source["fitted_on_rows"]
        report = self._copy()
        is_the_release = self.released == GIVEN_FEATURES and output is None
        if is_the_release and self.allows_release and left_out:
            names = ", ".join(map(str, left_out))
            report.verdict = f"First remove what was not audited: {names}. {self.verdict}"
        report.source = {
            "files": [*self.source["files"], *(_file_record(Path(path)) for path in paths)],
            "left_out": self.source["left_out"]
            | {str(name): why for name, why in (left_out or {}).items()},
            "output": self.source["output"] if output is None else _file_record(Path(output)),
            "fitted_on_rows": known if fitted_on_rows is None else bool(fitted_on_rows),
        }
        return report

    def with_class_names(self) -> Self:
        """A copy that names the private classes, also when it is saved. Not for people."""
        if self._class_names is None:
            raise ValueError("A report that was saved has no key to its classes. Audit again.")
        report = self._copy()
        named = zip(self.tables["classes"], self._class_names, strict=True)
        report.tables = {**self.tables, "classes": [{**x, "class": name} for x, name in named]}
        return report

    def with_fidelity(self, fidelity: pd.DataFrame) -> Self:
        """A copy that also shows the worst few rows of :meth:`TableDesensitizer.fidelity`."""
        worst = fidelity.groupby("kind", sort=False).head(_WORST_OF_A_KIND)
        report = self._copy()
        records = worst[list(FidelityRecord.__annotations__)].to_dict("records")
        report.tables = {**self.tables, "fidelity": records}
        return report

    def worded(self, spell: Callable[[Setting], str | None]) -> Self:
        """A copy that advises in another interface's words, such as a command's flags.

        Parameters
        ----------
        spell : callable
            Gives the words for a setting, which has the name of a parameter or a class in
            ``parameter``. Where it gives None, the sentence is left out.
        """

        def reworded(text: str) -> str:
            for remedy in self._remedies:
                text = text.replace(
                    with_settings_spelt(remedy, str), with_settings_spelt(remedy, spell)
                )
            return text.strip()

        report = self._copy()
        report.advice = reworded(self.advice or "") or None
        report.warnings = [reworded(warning) for warning in self.warnings]
        return report

    def to_frame(self, table: str = "attacks") -> pd.DataFrame:
        """One of the report's tables.

        Parameters
        ----------
        table : str, default="attacks"
            ``"attacks"``: every attack, before and after. ``"labels"``: the worst attack on each
            private label, and its outcome. ``"measures"``: each check, with its interval.
            ``"utility"``. ``"classes"``: recall by private class, with the ``number`` that stands
            for it in a saved report. ``"learning"``: leakage by the attacker's training rows.
            ``"pooling"``: leakage by the rows that it sees together.
            ``"proxies"``: :meth:`proxies` of every label. ``"fidelity"``: see
            :meth:`with_fidelity`.
        """
        check_choice("table", table, list(Tables.__annotations__))
        frame = pd.DataFrame(dict(self.tables)[table])
        if table == "classes" and self._class_names:
            return frame.assign(**{"number": frame["class"], "class": self._class_names})
        return frame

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
        try:
            report = cls(**upgraded(fields, version, "PrivacyReport"))
            report.to_html()  # reads every table
        except (TypeError, LookupError, AttributeError, StopIteration) as error:
            raise ValueError(f"This is not a whole PrivacyReport: {error!r}.") from None
        return report

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """A self-contained page to print and sign, also written to ``path`` if one is given."""
        return _saved(_html.page(self), path)

    def __getstate__(self) -> State:
        return {name: x for name, x in super().__getstate__().items() if name != "_class_names"}

    def _copy(self) -> Self:
        """``copy.copy`` would go through the saved state, and lose the key to the classes."""
        report = object.__new__(type(self))
        vars(report).update(vars(self))
        return report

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
        records = self.tables["utility"]
        task = "y" if any(record["task"] == "y" for record in records) else "neighbours"
        for record in records:
            if record["task"] == task:
                firsts.setdefault(record["label"], _or_nan(record[stage]))
        return sum(firsts.values()) / len(firsts) if firsts else math.nan


def with_settings_spelt(remedy: str, spell: Callable[[Setting], str | None]) -> str:
    """A note's remedy with its settings written out, or nothing if one of them cannot be."""
    words = {name: spell(Setting(name)) for _, name, _, _ in Formatter().parse(remedy) if name}
    return "" if None in words.values() else remedy.format(**words)


def _file_record(path: Path) -> FileRecord:
    with path.open("rb") as file:
        return {"name": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


def _saved(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        with atomic_path(Path(path)) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return text
