"""How far a repair moved each column, each pair of columns, and a model of ``y``.

If its models were right, a repair would keep the joint distribution of the columns. It changes only
how they go with the private label and, through it, with ``y``. So a move of a column or a pair is
an error of the repair, while a weaker tie to ``y`` is the price of hiding the label.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from privsub._input.label import Label
from privsub._input.types import Array, Index
from privsub._measures import R_SQUARED, ROC_AUC
from privsub._utils.statistics import crosstab
from privsub.desensitizers._table.columns import NUMBER, ParsedColumn
from privsub.desensitizers._table.learning import association
from privsub.desensitizers._table.levels import coarse_codes, find_levels, level_of

_MOST_ROWS = 50_000
_MOST_CODES = 24
_MOST_CLASSES = 10
_LEAST_TO_MODEL = 40
_SURE = 3.0  # a standard score
_COLUMNS = ["kind", "name", "distance", "noise", "cause", "changed", "needed", "raw", "repaired"]

_Record = dict[str, object]


class Change(TypedDict):
    """As the columns of ``TableDesensitizer.summary``."""

    changed: float
    distance: float
    mean_shift: float


def change_of(raw: ParsedColumn, new: ParsedColumn) -> Change:
    """Compare a column's cells before and after."""
    size = max(raw.categories.max(), new.categories.max()) + 3
    categories = [np.bincount(cells.categories + 2, minlength=size) for cells in (raw, new)]
    distance = np.abs(categories[0] - categories[1]).sum() / 2
    before, after = (np.sort(cells.numbers[cells.categories == NUMBER]) for cells in (raw, new))
    shift = np.nan
    if len(before) and len(after):
        points: Array = np.append(before, after)
        gaps = np.searchsorted(before, points, "right") - np.searchsorted(after, points, "right")
        distance = max(distance, np.abs(gaps).max())
        shift = (after.mean() - before.mean()) / (before.std() or 1.0)
    return Change(
        changed=float(raw.differ(new).mean()),
        distance=float(distance / len(raw.categories)),
        mean_shift=float(shift),
    )


def least_change(cells: ParsedColumn, labels: Sequence[ParsedColumn]) -> float:
    """The share of a column that must change for each class to look like the whole."""
    (codes,), least = _codes(cells), 0.0
    for (classes,) in map(_codes, labels):
        if association(codes, classes)[0] > _SURE:
            joint = crosstab(codes, classes, (codes.max() + 1, classes.max() + 1)) / len(codes)
            least = max(least, np.abs(joint - np.outer(joint.sum(1), joint.sum(0))).sum() / 2)
    return float(least)


def distances(
    raw: Mapping[str, ParsedColumn],
    new: Mapping[str, ParsedColumn],
    needed: Mapping[str, float],
    y: tuple[str, ParsedColumn] | None,
) -> pd.DataFrame:
    """The frame of ``TableDesensitizer.fidelity``."""
    n_rows = len(next(iter(raw.values())).categories)
    rows = np.random.default_rng(0).permutation(n_rows)[:_MOST_ROWS]
    cells = {name: (raw[name].take(rows), new[name].take(rows)) for name in raw}
    codes = {name: _codes(*both) for name, both in cells.items()}
    records: list[_Record] = []
    for name in raw:
        change = change_of(raw[name], new[name])
        noise = max(
            _moved(*codes[name])[1], _moved(raw[name].categories + 2, new[name].categories + 2)[1]
        )
        shares = {"changed": change["changed"], "needed": needed[name]}
        records.append(_record("column", name, change["distance"], noise, "repair") | shares)
    for one, other in combinations(raw, 2):
        records.append(
            _pair(f"{one} & {other}", cells[one], cells[other], codes[one], codes[other], "repair")
        )
    if y is not None:
        target = y[1].take(rows)
        for name in raw:
            # A column that tells nothing of the label still moves to suit those that do.
            cause = "repair" if needed[name] == 0 else "hiding"
            records.append(
                _pair(
                    f"{name} & {y[0]}",
                    cells[name],
                    (target, target),
                    codes[name],
                    _codes(target, target),
                    cause,
                )
            )
        records += _model(list(cells.values()), target, y[0])
    frame = pd.DataFrame(records, columns=_COLUMNS)
    order = np.lexsort(
        (-frame["distance"], frame["cause"] == "chance", pd.factorize(frame["kind"])[0])
    )
    return frame.iloc[order].reset_index(drop=True)


def _record(kind: str, name: str, distance: float, noise: float, cause: str) -> _Record:
    cause = "chance" if distance <= noise else cause
    return {"kind": kind, "name": name, "distance": distance, "noise": noise, "cause": cause}


def _codes(raw: ParsedColumn, *others: ParsedColumn) -> list[Index]:
    """A few codes for a column's values, by the raw column's quantiles and commonest categories."""
    levels = find_levels(raw)
    return [coarse_codes(levels, _MOST_CODES)[level_of(levels, one)] for one in (raw, *others)]


def _moved(before: Index, after: Index) -> tuple[float, float]:
    """The total variation distance, and its mean between two samples of the same population."""
    size = max(before.max(), after.max()) + 1
    old, new = (np.bincount(codes, minlength=size) / len(codes) for codes in (before, after))
    noise = np.sqrt(old * (1 - old) / (np.pi * len(before))).sum()
    return float(np.abs(old - new).sum() / 2), float(noise)


def _pair(
    name: str,
    one: Sequence[ParsedColumn],
    other: Sequence[ParsedColumn],
    first: Sequence[Index],
    second: Sequence[Index],
    cause: str,
) -> _Record:
    width = max(codes.max() for codes in second) + 1
    joint = (a * width + b for a, b in zip(first, second, strict=True))
    record = _record("pair", name, *_moved(*joint), cause)
    for stage, a, b in zip(("raw", "repaired"), one, other, strict=True):
        both = (a.categories == NUMBER) & (b.categories == NUMBER)
        if both.sum() > 2 and np.ptp(a.numbers[both]) and np.ptp(b.numbers[both]):
            record[stage] = float(spearmanr(a.numbers[both], b.numbers[both]).statistic)
    return record


def _model(
    cells: Sequence[Sequence[ParsedColumn]], y: ParsedColumn, name: str
) -> Iterator[_Record]:
    """Gradient boosting, trained on raw or on repaired rows, and scored on other raw rows."""
    is_quantity = len(np.unique(y.numbers[y.categories == NUMBER])) > _MOST_CLASSES
    rows = np.flatnonzero(y.categories == NUMBER) if is_quantity else np.arange(len(y.categories))
    (classes,), (train, test) = _codes(y), np.split(rows, [2 * len(rows) // 3])
    if len(rows) < _LEAST_TO_MODEL or min(np.ptp(classes[x]) for x in (train, test)) == 0:
        return
    if not is_quantity:
        classes = pd.factorize(np.where(y.categories == NUMBER, y.numbers, -0.5 - y.categories))[
            0
        ].clip(max=_MOST_CODES)
    truth = (
        Label(name, y.numbers)
        if is_quantity
        else Label(name, classes, np.arange(classes.max() + 1))
    )
    tables = [
        np.column_stack([np.c_[both[at].numbers, _codes(both[0], both[at])[1]] for both in cells])
        for at in (0, 1)
    ]
    has_values = ~np.isnan(tables[0][train]).all(axis=0)
    scores = []
    for table in tables:
        boosting = HistGradientBoostingRegressor if is_quantity else HistGradientBoostingClassifier
        model = boosting(max_iter=60, max_leaf_nodes=15, early_stopping=False, random_state=0)
        model.fit(table[train][:, has_values], truth.values[train])
        if is_quantity:
            output = model.predict(tables[0][test][:, has_values])
        else:
            output = np.zeros((len(test), truth.n_classes))
            output[:, model.classes_] = model.predict_proba(tables[0][test][:, has_values])
        scores.append((R_SQUARED if is_quantity else ROC_AUC).estimate(truth.take(test), output))
    before, after = scores
    record = _record("model", name, max(0.0, before.value - after.value), before.error, "hiding")
    yield record | {"raw": before.value, "repaired": after.value}
