"""UCI Adult, also known as Census Income."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._input.parameters import check_choice
from privsub._io.home import StrPath
from privsub._io.tables.labels import parse_table
from privsub._io.tables.sheet import fold
from privsub._io.tables.text import decode
from privsub.datasets._bunch import declared, private_columns, table_bunch
from privsub.datasets._fetch import Arrays, Remote, fetch_arrays

_COLUMNS = {
    "age": int,
    "workclass": str,
    "fnlwgt": int,
    "education": str,
    "education-num": int,
    "marital-status": str,
    "occupation": str,
    "relationship": str,
    "race": str,
    "sex": str,
    "capital-gain": int,
    "capital-loss": int,
    "hours-per-week": int,
    "native-country": str,
}
_INCOMES = ["<=50K", ">50K"]
_MAX_FIELD = 60
_DESCR = """\
UCI Adult (Census Income)

48,842 people from the 1994 US census database. Utility label: income above $50,000.
Private label: sex, or any other column. The other columns still tell much about it:
`relationship` has the classes Husband and Wife. Missing answers are the class "Unknown".

Credit: Barry Becker and Ronny Kohavi, 1996; UCI Machine Learning Repository.
"""


def _read_part(name: str, content: bytes) -> pd.DataFrame:
    text = decode(content)
    # A bar starts a comment, such as the first line of adult.test.
    text = re.sub(r'(?m)^[ \t"]*\|[^\r\n]*', "", text)
    table = parse_table(name, text, [*_COLUMNS, "income"], headerless=True)
    part = {}
    for column, kind in _COLUMNS.items():
        cells = table.text(column)
        if kind is int:
            part[column] = table.whole_numbers(column)
            table.refuse(cells[part[column] < 0], f"{column} cannot be negative")
        else:
            bad = [c for c in cells.unique() if not (0 < len(c) <= _MAX_FIELD and c.isprintable())]
            table.refuse(cells[cells.isin(bad)], f"{column} must be a short name, or ?")
            part[column] = cells.mask(cells == "?", "Unknown")
    income = table.text("income").str.upper().str.removesuffix(".")
    table.refuse(income[~income.isin(_INCOMES)], f"income must be one of {_INCOMES}")
    return pd.DataFrame(part).assign(income=income.map(_INCOMES.index))


def _parse(files: dict[str, bytes]) -> Arrays:
    parts = {"train": "adult.data", "test": "adult.test"}
    rows = pd.concat(
        _read_part(name, files[name]).assign(part=part) for part, name in parts.items()
    )
    arrays = {column: np.array(values.tolist()) for column, values in rows.items()}
    for column, kind in _COLUMNS.items():
        if kind is str:
            # Someone who edits the file may type male for Male. The commonest spelling wins.
            spellings = rows[column].value_counts().index[::-1]
            usual = {fold(name): name for name in spellings}
            spelt = rows[column].map({name: usual[fold(name)] for name in spellings})
            names, arrays[column] = np.unique(spelt.tolist(), return_inverse=True)
            arrays[f"{column} names"] = names
    return arrays


_FOLDER = "https://archive.ics.uci.edu/ml/machine-learning-databases/adult/"
ADULT = Remote(
    name="adult",
    title="UCI Adult",
    urls=(_FOLDER + "adult.data", _FOLDER + "adult.test"),
    files={
        "adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
        "adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    },
    parse=_parse,
    max_bytes=50_000_000,
    hints=("census",),
)


def fetch_adult(
    source: StrPath | None = None,
    *,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
    private: str | Sequence[str] = "sex",
    subset: str = "all",
    as_frame: bool = False,
) -> Bunch:
    """Load UCI Adult: predict income, hide sex or any other column.

    Parameters
    ----------
    source, data_home, download_if_missing
        As in :func:`fetch_har`.
    private : str or list of str, default="sex"
        The column or columns to hide, such as ``"race"`` or ``"age"``. They are left out of
        ``data``.
    subset : {"all", "train", "test"}, default="all"
        The published parts, of 32,561 and 16,281 rows.
    as_frame : bool, default=False
        If True, ``data`` is a frame of integer and categorical columns. If False, it is an array
        of floats with the categories one-hot encoded. The numbers are not scaled in either.

    Returns
    -------
    sklearn.utils.Bunch
        ``data``; ``target``, 1 for an income above $50,000; ``target_names``;
        ``sensitive_features``, an index into ``sensitive_names``, or the number itself where
        that is None; ``feature_names``; ``frame``; and ``DESCR``. ``groups`` is None.
    """
    check_choice("subset", subset, ("all", "train", "test"))
    hidden = private_columns(private, _COLUMNS, "income")
    arrays = fetch_arrays(ADULT, source, data_home, download_if_missing)
    keep = (arrays["part"] == subset) | (subset == "all")
    codes = pd.DataFrame({column: arrays[column][keep] for column in [*_COLUMNS, "income"]})
    names = {c: arrays[f"{c} names"].tolist() for c, kind in _COLUMNS.items() if kind is str}
    data = codes.drop(columns=[*hidden, "income"])
    for column in data.columns.intersection(list(names)):
        data[column] = pd.Categorical.from_codes(data[column], names[column])
    if not as_frame:
        data = pd.get_dummies(data)
    single = isinstance(private, str)
    bunch = table_bunch(
        data if as_frame else np.ascontiguousarray(data.to_numpy(dtype=np.float64)),
        codes["income"],
        codes[private if single else hidden],
        feature_names=data.columns,
        as_frame=as_frame,
        target_names=list(_INCOMES),
        sensitive_names=names.get(hidden[0]) if single else [names.get(n) for n in hidden],
        DESCR=_DESCR,
    )
    if (labels := declared(codes[hidden], names)) is not None:
        bunch.sensitive_features = labels
    return bunch
