"""Matching DICOM files to the rows of a label table, only where that is certain."""

import re
import unicodedata
from pathlib import Path

import pandas as pd

from privsub._io.images.scans import Scans
from privsub._io.problems import warn
from privsub._io.tables.labels import LabelTable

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
