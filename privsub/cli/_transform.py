"""``privsub transform``: run a saved model over a file of any size.

The file is streamed in chunks, and the output appears only once it is whole. Two things go out that
the model's audit never saw: the columns of ``--keep``, and the order of the rows. They are checked
on rows from all over the file before the output appears.
"""

import argparse
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from privsub._cells import as_text, guess_values, spelling_key
from privsub._cells.values import gap_marks
from privsub._input.groups import find_groups
from privsub._input.label import MOST_GUESSED_CLASSES, Label
from privsub._input.types import Index
from privsub._io.output import check_outputs, write_table
from privsub.cli._model import SavedModel
from privsub.cli._reading import declared_groups, open_source
from privsub.evaluation._audit import audit
from privsub.evaluation._checks.finding import NEARLY_ALL
from privsub.evaluation._checks.related_rows import order_leakage
from privsub.evaluation._checks.single_rows import CERTAIN
from privsub.evaluation._power import MATTERS

# A value that fixes the label in fewer rows than this is an id, as no attacker could learn it.
_LEAST_ROWS_TO_A_VALUE = 5
_LEAST_ROWS_TO_ATTACK = 200
_MOST_ROWS_TO_ATTACK = 2000
_RUN_ROWS = 128
_MOST_SAMPLED_ROWS = 200_000
# The risk that rows in random order are refused.
_FALSE_ALARM = 1e-4


class Runs:
    """Evenly spaced runs of a stream's rows, in bounded memory. Runs keep the order's patterns."""

    def __init__(self) -> None:
        self._parts: list[pd.DataFrame] = []
        self._spacing = 1

    def add(self, chunk: pd.DataFrame) -> None:
        """``chunk`` is indexed by the rows' numbers in the stream."""
        self._parts.append(self._thinned(chunk))
        while sum(map(len, self._parts)) > _MOST_SAMPLED_ROWS:
            self._spacing *= 2
            self._parts = [self._thinned(pd.concat(self._parts))]

    def rows(self) -> pd.DataFrame:
        return pd.concat(self._parts, ignore_index=True)

    def _thinned(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows.index // _RUN_ROWS % self._spacing == 0]


def letters(name: str) -> str:
    """Names are compared by their letters alone, as a file's columns are matched."""
    return "".join(filter(str.isalnum, spelling_key(name)))


def check_kept_names(keep: Sequence[str], private: Sequence[str], read: Sequence[str]) -> None:
    for name in keep:
        if re.fullmatch(r"released\d+", name):
            raise ValueError(f"--keep {name} has the name of an output column. Rename it.")
        if letters(name) in map(letters, private):
            raise ValueError(f"--keep {name} would write out a private column. Leave it out.")
        if letters(name) in map(letters, read):
            raise ValueError(
                f"--keep {name} would write out, as it is, a column that the model desensitizes. "
                "Keep only columns such as an id."
            )


def check_only_ids(kept: pd.DataFrame) -> None:
    """With no private column to compare them with, any others could be it under a new name."""
    for name, cells in kept.items():
        numbers = guess_values(cells)
        has_fractions = (
            numbers is not None and numbers.dtype.kind == "f" and (numbers % 1 > 0).any()
        )
        if has_fractions or 2 * as_text(cells).nunique() <= len(cells):
            raise ValueError(
                f"--keep {name} could be the private column, as the file has none that the model "
                "knows by name. Say which columns are private with --private, even if the file "
                f"lacks them; or if it is a person's id, add --groups {name}."
            )


def check_against(private: pd.Series, kept: pd.DataFrame, people: pd.Series | None) -> None:
    """Refuse kept columns, or an order, that give this private column away."""
    label = _as_label(private)
    if len(np.unique(label.values[label.known])) < 2:
        return
    for name, cells in kept.items():
        if _restates(cells, private, label, is_id=people is not None and name == people.name):
            raise ValueError(
                f"--keep {name} would give away the private column {label.name!r} in every row. "
                f"Leave it out; or if it is a person's id, add --groups {name}."
            )
    groups = None if people is None else pd.factorize(people)[0]
    if groups is None and (found := find_groups(_seldom_repeating(kept), [label])):
        groups = found.codes
    if len(kept.columns) and label.known.sum() >= _LEAST_ROWS_TO_ATTACK:
        _attack(kept, label, groups)
    order = order_leakage(label, groups)
    if order and order.interval(_FALSE_ALARM)[0] > order.chance + MATTERS / 2 * (1 - order.chance):
        raise ValueError(
            f"The order of the rows gives {label.name!r} away, and transform keeps that order. "
            "Shuffle the file first; or if a person's rows are together, name the id in --groups."
        )


def _as_label(cells: pd.Series) -> Label:
    """Many values, be they ages or people, are read as a quantity, which an order shows as well."""
    text = as_text(cells)
    codes, classes = pd.factorize(text.mask(text.isin(gap_marks(None))).map(spelling_key, "ignore"))
    if len(classes) <= MOST_GUESSED_CLASSES:
        return Label(str(cells.name), codes, np.asarray(classes))
    numbers = guess_values(cells)
    values = pd.Series(codes).mask(codes < 0) if numbers is None else numbers
    return Label(str(cells.name), values.rank().to_numpy(float))


def _restates(cells: pd.Series, private: pd.Series, label: Label, *, is_id: bool) -> bool:
    text = as_text(cells)[label.known]
    pairs = pd.DataFrame({"kept": text, "label": label.values[label.known]})
    n_kept, n_classes = pairs.nunique()
    repeats = len(pairs) >= max(20, _LEAST_ROWS_TO_A_VALUE * n_kept)
    determines = repeats and len(pairs.drop_duplicates()) == n_kept
    is_copy = (text.str.casefold() == as_text(private)[label.known].str.casefold()).all()
    # A person's id fixes their sex too, but shows it only to those who know it already.
    return bool(is_copy or (determines and (n_kept == n_classes or not is_id)))


def _seldom_repeating(kept: pd.DataFrame) -> list[pd.Series]:
    return [x for _, x in kept.items() if _LEAST_ROWS_TO_A_VALUE * x.nunique() > len(x)]


def _attack(kept: pd.DataFrame, label: Label, groups: Index | None) -> None:
    """The user asked for these columns, as they may for ``y``. So only a gross leak is refused."""
    known = label.known
    try:
        with warnings.catch_warnings(action="ignore"):
            report = audit(
                None,
                kept[known].reset_index(drop=True),
                None,
                sensitive_features=pd.Series(label.values[known], name=label.name),
                sensitive_type=label.kind,
                groups=np.arange(known.sum()) if groups is None else groups[known],
                attack="trees",
                max_rows=_MOST_ROWS_TO_ATTACK,
                progress=False,
            )
    except ValueError as error:
        raise ValueError(f"The columns of --keep could not be checked. {error}") from error
    leaks = {x["check"]: x["value"] for x in report.tables["measures"] if x["outcome"] == "leaks"}
    names = " ".join(report.proxies().index[:3]) or " ".join(kept.columns)
    fact = f"{label.name!r} is read from --keep {names} with a score of {report.leakage:.1%}"
    if "leakage" in leaks and 1 - report.privacy >= NEARLY_ALL:
        raise ValueError(f"{fact}. Leave it out.")
    if leaks.get("most exposed rows", 0) >= CERTAIN:
        raise ValueError(f"{fact}, and outright in some rows. Leave it out.")
    if "leakage" in leaks:
        warnings.warn(f"{fact}. The model's report does not cover kept columns.", stacklevel=1)


# --------------------------------------------------------------------------------------------------
# ``privsub transform``.


def transform(options: argparse.Namespace) -> int:
    """Desensitize a table of any size, and write only what may be released."""
    check_outputs([options.output], [options.data, options.model])
    model = SavedModel(options.model)
    keep = list(dict.fromkeys(options.keep))
    private = [*model.private, *options.private]
    check_kept_names(keep, private, model.columns)
    whose = [options.groups] if options.groups else []
    file = open_source(options, [*keep, *whose, *(model.private if model.repairs else ())], model)
    hidden = set(map(letters, private)) - set(map(letters, model.columns))
    labels = [name for name in file.columns if letters(name) in hidden]
    checked = list(dict.fromkeys([*keep, *whose, *labels]))
    verbatim = [name for name in checked if name not in model.columns]
    if model.repairs:
        verbatim = [name for name in (*verbatim, *model.columns) if name not in model.private]
    columns = list(dict.fromkeys([*checked, *model.columns, *model.private * model.repairs]))
    n_rows = 0
    unseen: Counter[str] = Counter()
    sample = Runs()

    def released() -> Iterator[pd.DataFrame]:
        nonlocal n_rows
        for chunk in file.stream(columns, verbatim=verbatim, progress=True, **model.kinds):
            chunk.index += n_rows
            sample.add(chunk[checked])
            X = model.input(chunk)
            unseen.update(model.count_unseen(X))
            with model.explaining_versions():
                output = chunk[keep].join(_output(model, X, chunk, options))
            yield (
                output[[name for name in file.columns if name in output]]
                if model.repairs
                else output
            )
            n_rows += len(chunk)
        rows = sample.rows()
        if not options.private and (not private or hidden - set(map(letters, labels))):
            check_only_ids(rows[[name for name in keep if name not in whose]])
        for name in labels:
            check_against(
                rows[name], rows[keep], declared_groups(rows[whose[0]]) if whose else None
            )

    write_table(released(), options.output)
    for name, count in (+unseen).items():
        warnings.warn(
            f"{count:,} of {n_rows:,} rows have a value of {name!r} that the model has no "
            "indicator for.",
            stacklevel=1,
        )
    print(f"Wrote {n_rows:,} rows to {options.output}.")
    return 0


def _output(
    model: SavedModel, X: pd.DataFrame, chunk: pd.DataFrame, options: argparse.Namespace
) -> pd.DataFrame:
    if model.repairs:
        # A kept utility column goes out beside the table.
        names = model.transformer.utility_columns_ or []
        y = chunk[names] if names and set(names) <= set(options.keep) else None
        groups = declared_groups(chunk[options.groups]) if options.groups else None
        return model.transformer.transform(
            X, y, sensitive_features=chunk[model.private], groups=groups
        )
    Z = model.transformer.transform(X)
    values = Z.toarray() if sparse.issparse(Z) else np.asarray(Z)
    return pd.DataFrame(values, X.index).add_prefix("released")
