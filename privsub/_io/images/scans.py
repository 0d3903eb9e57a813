"""A folder of DICOM files as a data set: finding the files, and matching them to labels."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from privsub._io.home import StrPath
from privsub._io.images.array import ImageArray
from privsub._io.images.cache import Decoder, cache_images
from privsub._io.images.dicom import read_dicom, read_fields
from privsub._io.images.folder import Folder
from privsub._io.images.pixels import Size, read_size
from privsub._io.problems import Problems, warn
from privsub._io.tables.labels import LabelTable
from privsub._utils.errors import require
from privsub._utils.progress import progress_bar

# --------------------------------------------------------------------------------------------------
# What the DICOM loaders share: finding the files, reading their fields, caching their pixels.

_YEARS_IN = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1}
_SEXES = {"FEMALE": "F", "MALE": "M"}


class Scans:
    """The DICOM files under a folder. Frames about them are indexed by their paths."""

    def __init__(self, path: StrPath, remedy: str, size: Size, errors: str) -> None:
        self.size = read_size(size)
        self.problems = Problems(errors)
        require("pydicom", extra="images")
        self.folder = Folder(path, remedy)
        self.files = sorted(filter(_is_dicom, self.folder.files))
        if not self.files:
            raise self.folder.lacks("DICOM files")

    def fields(
        self, files: Collection[Path], keywords: Sequence[str], *, required: bool = True
    ) -> pd.DataFrame:
        """Header fields as text, for the files that can be read and have the required ones."""
        rows = {}
        for file in progress_bar(files, "Reading headers", unit="file", delay=2):
            try:
                row = read_fields(file, keywords)
            except ValueError as error:
                self.problems.add(file, str(error))
                continue
            if required and (empty := [keyword for keyword in keywords if not row[keyword]]):
                self.problems.add(file, f"The DICOM file {file} has no {' and no '.join(empty)}.")
            else:
                rows[file] = [_normalise(keyword, row[keyword]) for keyword in keywords]
        if not rows:
            self.problems.report(0)
        return pd.DataFrame(list(rows.values()), list(rows), list(keywords), dtype=object)

    def load(
        self, rows: pd.DataFrame, data_home: StrPath | None, n_jobs: int | None
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Cache the images of ``rows``; return the rows that are left, and fields of a Bunch."""
        read = partial(_read_levels, size=self.size)
        source = cache_images(
            self.folder.root,
            list(rows.index),
            Decoder("dicom2", read, (1, *self.size), np.uint16),
            everything=self.files,
            problems=self.problems,
            data_home=data_home,
            n_jobs=n_jobs,
        )
        rows = rows.loc[[file not in self.problems for file in rows.index]]
        self.problems.report(len(rows))
        return rows, {
            "data": ImageArray(source),
            "filenames": np.array(list(map(str, rows.index)), dtype=object),
            "skipped": self.problems.skipped,
        }


def _read_levels(path: Path, size: tuple[int, int]) -> NDArray[np.uint16]:
    return np.rint(read_dicom(path, size)[None] * (2**16 - 1)).astype(np.uint16)


def _is_dicom(path: Path) -> bool:
    """Judge by the name where it says so; exports often have no extension, or a UID's digits."""
    if path.suffix.lower() in (".dcm", ".dicom", ".ima"):
        return True
    if path.name.upper() == "DICOMDIR":
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def _normalise(keyword: str, value: str) -> str:
    if keyword == "PatientSex":
        return _SEXES.get(value.upper(), value.upper())
    if keyword == "PatientAge" and (age := re.fullmatch(r"(\d{1,3})([DWMY])", value)):
        return f"{int(age[1]) * _YEARS_IN[age[2]]:g}"
    return value


# --------------------------------------------------------------------------------------------------
# Matching DICOM files to the rows of a label table, only where that is certain.

PATH_MATCHES = ("path", "file", "folder")
SCIENTIFIC = re.compile(r"\d([.,]\d+)?e[+-]\d+|inf")


def id_key(text: str) -> str:
    """An id or a path, in the form in which it is compared."""
    return unicodedata.normalize("NFC", text).replace("\\", "/").removeprefix("./").casefold()


def _path_names(file: Path, root: Path, match: str) -> dict[str, str]:
    """What the table may call a file, and the file or folder that each of those ids would mean."""
    # The last part of a UID, or of IM.0001, is no extension.
    bare = file if file.suffix[1:].isdecimal() else file.with_suffix("")
    places = [] if match == "folder" else [file, bare]
    if match != "file":  # An outer folder comes last, and so wins over a namesake inside it.
        places += [root / name for name in file.relative_to(root).parents[:-1]]
    return {
        id_key(str(name)): str(place)
        for place in places
        for name in (place, place.relative_to(root.parent), place.relative_to(root), place.name)
    }


def match_rows(scans: Scans, table: LabelTable, ids: pd.Series, match: str) -> dict[Path, int]:
    """Each labelled file's line in the table. Whatever is left over on either side is reported."""
    if match in PATH_MATCHES:
        names = {file: _path_names(file, scans.folder.root, match) for file in scans.files}
    else:
        values = scans.fields(scans.files, [match], required=False)[match]
        names = {file: {id_key(value): value} for file, value in values.items()}
    lines = dict(zip(ids, ids.index, strict=True))
    matched: dict[Path, int] = {}
    meanings: dict[str, str] = {}
    for file, places in names.items():
        found = sorted(lines.keys() & places)
        if len(found) > 1:
            raise ValueError(
                f"{file} matches the ids {found} of {table.name}. Say what the ids are with "
                "match='file' or match='folder', or give relative paths."
            )
        for name in found:
            if meanings.setdefault(name, places[name]) != places[name]:
                raise ValueError(
                    f"The id {name!r} of {table.name} names both {meanings[name]} and "
                    f"{places[name]}. Give longer paths as ids, or say what the ids are with "
                    "match=: 'file', 'folder' or a DICOM field, such as 'PatientID'."
                )
            matched[file] = lines[name]
    absent = ids[~ids.index.isin(list(matched.values()))]
    unlabelled = [file for file in names if file not in matched]

    numbers = {_spreadsheet_value(name) for file in unlabelled for name in names[file]} - {None}
    mangled = absent[
        [bool(SCIENTIFIC.fullmatch(i)) or _spreadsheet_value(i) in numbers for i in absent]
    ]
    if len(mangled):
        message = table.describe(mangled, "an id was mangled by being read as a number") + (
            ". Export the table again with its ids as text; in pandas, read it with dtype=str."
        )
        if not scans.problems.skip:
            raise ValueError(f"{message} Or pass errors='skip' to leave those rows out.")
        warn(message)
    if not matched:
        raise ValueError(
            f"No id in {table.name}, such as {ids.iloc[0]!r}, matches a file by "
            f"match={match!r}, such as {scans.files[0]}. Check id_column=, or pass as match= the "
            "DICOM field that holds the ids, such as 'AccessionNumber'."
        )
    notes = []
    if len(absent):
        notes.append(f"{len(absent)} rows have no file, such as {absent.iloc[0]!r}")
    if unlabelled:
        notes.append(f"{len(unlabelled)} files have no row, such as {unlabelled[0]}")
    if notes:
        warn(f"Loading {len(matched)} images of {table.name}: {', and '.join(notes)}.")
    return matched


def _spreadsheet_value(name: str) -> float | None:
    """What a spreadsheet would make of an id."""
    return float(name) if re.fullmatch(r"\d+(\.0+|e\d+)?", name) else None
