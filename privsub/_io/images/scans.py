"""What the DICOM loaders share: finding the files, reading their fields, caching their pixels."""

import re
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
from privsub._io.problems import Problems
from privsub._system.optional import require
from privsub._system.progress import progress_bar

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
