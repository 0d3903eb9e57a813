"""TableEncoder, which turns a raw table into scaled numbers.

``_cells`` says what each cell means, and this module says what becomes of each column. The encoder
gets shipped with a model, so it keeps no value that is one person's own: no rare category, and no
median.
"""

import warnings
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from privsub._cells import as_text, is_identifier, spelling_key
from privsub._cells.dates import as_days
from privsub._cells.numbers import as_number
from privsub._cells.reader import CellReader, ColumnFormat, reading_of
from privsub._cells.values import gap_marks
from privsub._input import containers
from privsub._input.groups import once_each
from privsub._input.parameters import check_choice, check_that
from privsub._input.tables import read_as_cells
from privsub._input.types import Array, Column, Data, Index
from privsub._persistence.fitting import fresh_fit
from privsub._persistence.onnx_hooks import OnnxHooks
from privsub._persistence.versions import Versioned, public
from privsub._utils.errors import Setting, SettingError
from privsub._utils.memory import check_memory

# --------------------------------------------------------------------------------------------------
# Which values of a column of text get an indicator, and which of them a new cell is.

# A value that only one or two people have would be theirs, and a model names its categories.
LEAST_PEOPLE = 3
_MOST_CATEGORIES = 100


def find_categories(
    column: pd.Series, gaps: set[str], people: Array, *, exact: bool
) -> tuple[list[str], str]:
    """The common values, each in its commonest spelling, and a remark on the others."""
    cells = as_text(column).reset_index(drop=True)
    cells = cells.mask(cells.isin(gaps), "")
    spellings: dict[str, str] = {}
    merged = {
        cell: spellings.setdefault(cell if exact else spelling_key(cell), cell)
        for cell in _commonest(cells).index
    }
    values = cells.map(merged)
    counts = _commonest(pd.DataFrame({"value": values, "of": people}).drop_duplicates()["value"])
    known = sorted(counts[counts >= LEAST_PEOPLE].index[:_MOST_CATEGORIES])
    remark = f"text, as {len(known)} indicators"
    if n_rare := len(counts) - len(known):
        remark += f"; {n_rare:,} rare value(s) get none"
    if n_respelt := int((values != cells).sum()):
        remark += f"; {n_respelt:,} cell(s) are read in a commoner spelling"
    return (known if len(counts) > 1 else []), remark


def category_codes(column: pd.Series, gaps: set[str], known: Sequence[str]) -> Index:
    """The position of each cell in ``known``, or -1.

    A cell may be typed in another way, or be a code such as 00501 that was parsed as a number.
    """
    positions: dict[str | float, int] = {}
    for form in (as_number, spelling_key, str):
        positions |= {form(value): at for at, value in reversed(list(enumerate(known)))}
    numbers = pd.Series(list(map(as_number, known)), list(known), float).dropna()
    twins = numbers[numbers.duplicated(keep=False)]
    if column.dtype.kind in "iuf" and column.isin(twins).any():
        raise ValueError(
            f"The column {column.name!r} holds numbers, which cannot tell the codes "
            f"{twins.index[:2].tolist()} apart. Read it as text, as with dtype=str."
        )

    def position(cell: str) -> int:
        forms = (form("" if cell in gaps else cell) for form in (str, spelling_key, as_number))
        return next((positions[form] for form in forms if form in positions and form == form), -1)

    is_plain = pd.api.types.infer_dtype(column) in ("string", "categorical", "integer", "floating")
    codes, distinct = pd.factorize(column if is_plain else as_text(column))
    distinct = as_text(pd.Series(distinct))
    # The code of a gap is -1.
    return np.array([position(cell) for cell in (*distinct, "")], dtype=np.intp)[codes]


def _commonest(cells: pd.Series) -> pd.Series:
    """Ties are broken by the spelling, so that the order of the rows does not matter."""
    return cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")


# --------------------------------------------------------------------------------------------------
# A raw table to scaled numbers.
#
# skrub's TableVectorizer does not serve here: it keeps every category and the vocabulary of free
# text in its state, which would ship people's values with a model, and it has no units and no ONNX
# form.

# pandas reads these as gaps, so they share the gaps' indicator: the rows must not depend on who
# read the file.
_PANDAS_GAPS = {"None", "#NA", "-nan", "-NaN"}


@public("privsub")
class TableEncoder(Versioned, OnnxHooks, TransformerMixin, BaseEstimator):
    """Turn a raw table of numbers, text, dates and gaps into scaled numbers.

    Cells may be typed, or spelt as a CSV file has them, such as ``"1.250,5"`` or ``"61 kg"``.
    Numbers, dates and vectors are standardised, with their gaps filled and flagged. Text gets an
    indicator for each common value. Identifiers and free text are left out.

    ``fit`` fixes what each column means. ``transform`` refuses a column of another kind or unit,
    and picks its columns by name from a frame that has more.

    Parameters
    ----------
    use : collection of str, default=()
        Columns to keep although they look like identifiers.
    classes : collection of str, default=()
        Columns of codes: digits are not numbers there, and ``AA`` is not ``Aa``.
    decimal : {".", ","}, optional
        The decimal mark, if the cells that are fitted do not show it.
    day_first : bool, optional
        Whether 01/02/2024 is in February, if the cells that are fitted do not show it.
    missing : collection of str, optional
        What marks a gap, beside an empty cell. By default NA, N/A, NaN, null, ? and a
        spreadsheet's errors, such as #N/A.

    Attributes
    ----------
    readings_ : dict
        For each column that is used: its ``kind`` and ``unit``, and how it was written.
    widths_ : dict
        How many numbers each column of numbers, dates or vectors has. They come first in the
        output; then the flags of gaps; then the indicators.
    fill_, flagged_ : ndarray
        For each of those numbers, what fills a gap, and whether it has a flag.
    mean_, scale_ : ndarray
        For each number and then each flag, what is subtracted and what it is divided by.
    booleans_ : list of str
        The columns of numbers that held only 0 and 1, or true and false.
    durations_ : list of str
        The columns of durations, which are read as seconds.
    categories_ : dict
        The values that have an indicator, for each column of text. A gap is ``""``.
    summary_ : dict
        What became of each column, in words.

    Examples
    --------
    >>> import pandas as pd
    >>> from privsub import TableEncoder
    >>> X = pd.DataFrame({"mass": ["60 kg", "80 kg"] * 3, "town": ["York"] * 3 + ["Hull"] * 3})
    >>> encoder = TableEncoder().set_output(transform="pandas").fit(X)
    >>> encoder.transform(pd.DataFrame({"mass": ["75 kg"], "town": ["YORK"]}))
       mass  town_Hull  town_York
    0   0.5        0.0        1.0
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        *,
        use: Collection[str] = (),
        classes: Collection[str] = (),
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        missing: Collection[str] | None = None,
    ) -> None:
        self.use = use
        self.classes = classes
        self.decimal = decimal
        self.day_first = day_first
        self.missing = missing

    def fit(self, X: Data, y: Column = None, *, groups: Column = None) -> Self:
        """Decide on each column. With ``groups``, a category needs three people, not three rows."""
        check_choice("decimal", self.decimal, (".", ",", None))
        check_choice("day_first", self.day_first, (True, False, None))
        with fresh_fit(self):
            table = _as_frame(X)
            validate_data(self, table, skip_check_array=True)
            is_frame = containers.column_names(X) is not None
            table = table.set_axis(self._names(), axis=1)
            use, classes = (_named(p, getattr(self, p), table) for p in ("use", "classes"))
            people = _people(groups, len(table))
            ids = {
                name
                for name, column in table.items()
                if name not in use
                and (is_frame or column.dtype.kind not in "iuf")
                and is_identifier(column if groups is None else once_each(column, people))
            }
            text = classes | set(table.select_dtypes("category"))
            reader = CellReader("X", _warn, self.missing, self.decimal, self.day_first, place="row")
            values = reader.read((table[n] for n in table if n not in ids | text), strict=True)

            self.readings_: dict[str, ColumnFormat] = {}
            self.widths_: dict[str, int] = {}
            self.categories_: dict[str, list[str]] = {}
            self.summary_: dict[str, str] = {}
            self.booleans_: list[str] = []
            self.durations_: list[str] = []
            blocks = [np.empty((len(table), 0))]
            for name in table:
                reading = reader.readings.get(name, reading_of("text"))
                if name in ids:
                    remark = "left out, as it looks like an identifier"
                elif reading["kind"] == "text":
                    known, remark = find_categories(
                        table[name], self._text_gaps(), people, exact=name in classes
                    )
                    if known:
                        self.readings_[name], self.categories_[name] = reading, known
                    else:
                        remark = "left out, as its values are all rare or all the same"
                else:
                    block = _as_block(values[name], reading)
                    remark = _remark(block, reading, people)
                    if not remark.startswith("left out"):
                        self.readings_[name], self.widths_[name] = reading, block.shape[1]
                        blocks.append(block)
                        is_number = reading["kind"] == "numbers"
                        if is_number and _is_duration(table[name]):
                            self.durations_.append(name)
                            remark = remark.replace("numbers", "durations, as seconds", 1)
                        elif is_number and values[name].dropna().isin([0, 1]).all():
                            self.booleans_.append(name)
                self.summary_[name] = remark
            if not self.readings_:
                raise SettingError(
                    f"No column is left to use as a feature, in {len(table):,} sample(s): each is ",
                    *("constant, rare text or an identifier. Name one with ", Setting("use"), "."),
                )
            self._fit_numbers(np.hstack(blocks))
        return self

    def transform(self, X: Data) -> Array:
        """The numbers, then the flags of their gaps, then the indicators."""
        table = self._used_columns(X)
        n_scaled = len(self.mean_)
        width = n_scaled + sum(map(len, self.categories_.values()))
        check_memory(8 * len(table) * width, f"Encoding {len(table):,} rows", "Pass fewer at once.")
        encoded = np.zeros((len(table), width))
        numbers = self._numbers(table)
        gaps = np.isnan(numbers)
        np.copyto(numbers, self.fill_, where=gaps)
        encoded[:, : len(self.fill_)] = numbers
        encoded[:, len(self.fill_) : n_scaled] = gaps[:, self.flagged_]
        encoded[:, :n_scaled] -= self.mean_
        encoded[:, :n_scaled] /= self.scale_
        start = n_scaled
        for name, known in self.categories_.items():
            codes = category_codes(table[name], self._text_gaps(), known)
            rows = np.flatnonzero(codes >= 0)
            encoded[rows, start + codes[rows]] = 1
            start += len(known)
        return encoded

    def count_unseen(self, X: Data) -> dict[str, int]:
        """For each column of text, how many rows have a value that gets no indicator."""
        table = self._used_columns(X)
        return {
            name: int((category_codes(table[name], self._text_gaps(), known) < 0).sum())
            for name, known in self.categories_.items()
        }

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Such as ``age``, ``embedding_0``, ``age_missing`` and ``town_York``."""
        check_is_fitted(self)
        given = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        called = dict(zip(self._names(), given, strict=True))
        numbers = [
            f"{called[name]}_{at}" if self.readings_[name]["kind"] == "vectors" else called[name]
            for name, width in self.widths_.items()
            for at in range(width)
        ]
        flags = [f"{numbers[at]}_missing" for at in np.flatnonzero(self.flagged_)]
        indicators = [
            f"{called[name]}_{value or 'missing'}"
            for name, known in self.categories_.items()
            for value in known
        ]
        names: dict[str, None] = {}
        for name in (*numbers, *flags, *indicators):
            while name in names:
                name += "_"
            names[name] = None
        return np.array(list(names), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _names(self) -> list[str]:
        numbered = (f"x{position}" for position in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _text_gaps(self) -> set[str]:
        return gap_marks(self.missing) | (_PANDAS_GAPS if self.missing is None else set())

    def _fit_numbers(self, numbers: Array) -> None:
        gaps = np.isnan(numbers)
        self.fill_ = np.array([_typical(column) for column in numbers.T])
        self.flagged_ = gaps.any(axis=0)
        filled = np.where(gaps, self.fill_, numbers)
        # Rounding leaves a constant with a tiny spread, which must not be blown up.
        varies = np.fmax.reduce(numbers, axis=0) > np.fmin.reduce(numbers, axis=0)
        n_flags = self.flagged_.sum()
        self.mean_ = np.r_[filled.mean(axis=0), np.zeros(n_flags)]
        self.scale_ = np.r_[np.where(varies, filled.std(axis=0), 1), np.ones(n_flags)]

    def _used_columns(self, X: Data) -> pd.DataFrame:
        check_is_fitted(self)
        table = _as_frame(X)
        names, given = self._names(), table.columns.tolist()
        if hasattr(self, "feature_names_in_") and set(given) != set(names):
            own = {spelling_key(str(name)): name for name in given} | {name: name for name in given}
            found = [own.get(name, own.get(spelling_key(name))) for name in self.readings_]
            if None not in found:
                return table[found].set_axis(list(self.readings_), axis=1)
        if given != names or not hasattr(self, "feature_names_in_"):
            validate_data(self, table, reset=False, skip_check_array=True)
        return table.set_axis(names, axis=1)

    def _numbers(self, table: pd.DataFrame) -> Array:
        fitted: Mapping[Hashable, ColumnFormat] = {
            name: self.readings_[name] for name in self.widths_
        }
        reader = CellReader("X", _warn, self.missing, fitted=fitted, place="row")
        is_numeric = {name: dtype.kind in "biuf" for name, dtype in table.dtypes.items()}
        ready = {n for n, own in fitted.items() if is_numeric[n] and own["kind"] == "numbers"}
        values = reader.read((table[name] for name in fitted if name not in ready), strict=True)
        starts = dict(zip(fitted, np.cumsum([0, *self.widths_.values()]), strict=False))
        numbers = np.full((len(table), len(self.fill_)), np.nan, order="F")
        # In one step, as a step for each would cost more than the reading of a wide file.
        names = [name for name in fitted if name in ready]
        block = table[names].to_numpy(float, na_value=np.nan)
        numbers[:, [starts[n] for n in names]] = np.where(
            np.isin(block, reader.fills), np.nan, block
        )
        for name, column in values.items():
            block = _as_block(column, fitted[name])
            if block.shape[1] > self.widths_[str(name)]:
                raise ValueError(
                    f"The column {name!r} has vectors of {block.shape[1]:,} numbers, and the "
                    f"encoder was fitted on {self.widths_[str(name)]:,}."
                )
            numbers[:, starts[name] : starts[name] + block.shape[1]] = block
        return numbers


def _warn(message: str | UserWarning) -> None:
    warnings.warn(message, stacklevel=2)


def _as_frame(X: Data) -> pd.DataFrame:
    X = read_as_cells(containers.in_memory(X))
    if (names := containers.column_names(X)) is None or isinstance(X, pd.DataFrame):
        table = pd.DataFrame(X)
    else:
        table = pd.concat(containers.split_columns(X), axis=1).set_axis(names, axis=1)
    if not table.columns.is_unique:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"X has several columns named {name!r}; keep one.")
    if not table.size:
        raise ValueError(f"X is empty: it has the shape {table.shape}.")
    if any(dtype.kind == "c" for dtype in set(table.dtypes)):
        raise ValueError("Complex data not supported. Split it into real and imaginary columns.")
    return table


def _named(parameter: str, given: Collection[str], table: pd.DataFrame) -> set[str]:
    names = {given} if isinstance(given, str) else set(given)
    check_that(parameter, given, names <= set(table), "names of columns of X")
    return names


def _people(groups: Column, n_rows: int) -> Array:
    if groups is None:
        return np.arange(n_rows)
    columns = containers.split_columns(groups, "groups")
    if len(columns) != 1 or len(columns[0]) != n_rows:
        raise ValueError(f"groups must have one value for each of the {n_rows:,} rows of X.")
    return pd.factorize(as_text(columns[0]))[0]


def _as_block(values: pd.Series, reading: ColumnFormat) -> Array:
    if reading["kind"] == "dates":
        values = as_days(values)
    elif reading["kind"] == "vectors":
        block = np.vstack(values.to_numpy()).astype(float)
        return np.where(np.isinf(block), np.nan, block)
    return values.to_numpy(float)[:, None]


def _is_duration(column: pd.Series) -> bool:
    """Of a column that was read as numbers: only a duration is written with a colon."""
    if column.dtype.kind in "biufm":
        return column.dtype.kind == "m"
    return any(":" in cell for cell in as_text(column.drop_duplicates()))


def _remark(block: Array, reading: ColumnFormat, people: Array) -> str:
    """What is done with a column of numbers, dates or vectors."""
    gaps = np.isnan(block)
    if gaps.any() and len(set(people[~gaps.all(axis=1)])) < LEAST_PEOPLE:
        return "left out, as it has hardly any values"
    if (block == block[0]).all():
        return "left out, as it never varies"
    remark = {
        "numbers": f"numbers{reading['unit'] and ' in '}{reading['unit']}, scaled",
        "dates": "dates, as days, scaled",
        "vectors": f"vectors of {block.shape[1]:,} numbers, scaled",
    }[reading["kind"]]
    return remark + f"; {gaps.sum():,} gap(s) filled, and flagged" * bool(gaps.any())


def _typical(column: Array) -> float:
    """The mean of the middle half. The median would be one person's own value."""
    known = np.sort(column[~np.isnan(column)])
    if len(known) < LEAST_PEOPLE:
        return 0.0
    return known[(len(known) - 1) // 4 :][: len(known) - (len(known) - 1) // 4 * 2].mean()
