"""Any folder of DICOM files with a table of labels."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from sklearn.utils import Bunch

from privsub._cells.numbers import as_number
from privsub._input.types import Array, Data
from privsub._io.home import StrPath
from privsub._io.images.dicom import is_keyword
from privsub._io.images.pixels import Size
from privsub._io.images.scans import PATH_MATCHES, SCIENTIFIC, Scans, id_key, match_rows
from privsub._io.tables.labels import frame_table, read_table
from privsub.datasets._bunch import declared, private_columns

_REMEDY = "Pass the folder that holds the DICOM files, at any depth."


def _field_label(values: pd.Series) -> tuple[Array, list[str] | None]:
    """A header field as a label. However DICOM pads a number, its point is a decimal one."""
    numbers = values.map(as_number)
    frame = (values if numbers.hasnans else numbers).to_frame()
    return frame_table(frame, "the headers").label(str(values.name), range(len(frame)))


def load_dicom_folder(
    path: StrPath,
    labels: StrPath | pd.DataFrame,
    *,
    utility: str,
    private: str | Sequence[str] = "PatientSex",
    groups: str | None = "PatientID",
    id_column: str = "id",
    match: str | None = None,
    size: Size = 448,
    errors: str = "raise",
    n_jobs: int | None = None,
    data_home: StrPath | None = None,
) -> Bunch:
    """Load a folder of DICOM images with a table of labels.

    Images are read by :func:`read_dicom` into a memory-mapped cache, which holds pixels only.
    Later calls decode only the files that are new or changed. Rows without a file and files
    without a row are left out, with one warning.

    Parameters
    ----------
    path : path
        The folder. DICOM files are found at any depth, with or without an extension.
    labels : path or DataFrame
        The table, with one row for each image, series, study or patient. A workbook needs the
        ``cli`` extra.
    utility : str
        The label to predict: a column of the table, or else a DICOM keyword.
    private : str or list of str, default="PatientSex"
        The label or labels to hide, likewise. ``"PatientAge"`` is read as years.
    groups : str or None, default="PatientID"
        What marks the images of one patient, likewise.
    id_column : str, default="id"
        The column that says which files a row is about. Ids are compared as text, in any case.
    match : str, optional
        What the ids are: ``"file"``, a file's relative path or its name, with or without the
        extension; ``"folder"``, a folder above it; ``"path"``, either of those; or a DICOM
        keyword, such as ``"AccessionNumber"``. The default is ``id_column`` if that is a DICOM
        keyword, and otherwise ``"path"``. A file that matches two rows is an error, and so is an
        id that names two files or two folders.
    size : int or (height, width), default=448
        The size to stretch images to. The cache takes two bytes a pixel.
    errors : {"raise", "skip"}, default="raise"
        What to do about a file that is corrupt, has no pixels or lacks a label: raise an error
        that names it, or leave it out and list it in ``skipped``.
    n_jobs : int, optional
        The number of decoding processes. By default all cores, or one for a few files.
    data_home : path, optional
        The cache folder. By default ``$PRIVSUB_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``data``, an :class:`ImageArray` of shape (n, 1, height, width) in [0, 1]; ``target`` and
        ``sensitive_features``, indexes into ``target_names`` and ``sensitive_names``, or the
        numbers themselves where those are None; ``groups``, a number for each patient;
        ``filenames``; ``skipped``, the reason for each file that was left out; and ``DESCR``.
    """
    single = not isinstance(private, list | tuple)
    hidden = private_columns(private, None, utility)
    wanted = list(dict.fromkeys([utility, *hidden, *([] if groups is None else [groups])]))
    scans = Scans(path, _REMEDY, size, errors)
    match = match or (id_column if is_keyword(id_column) else "path")
    if match not in PATH_MATCHES and not is_keyword(match):
        raise ValueError(
            f"match must be one of {PATH_MATCHES} or a DICOM keyword, such as "
            f"'StudyInstanceUID'; got {match!r}."
        )
    if isinstance(labels, str | os.PathLike):
        file = Path(labels).expanduser()
        file = file if file.exists() else scans.folder.root / file
        table = read_table(file, [id_column, *wanted])
    elif isinstance(labels, pd.DataFrame):
        table = frame_table(labels, "labels")
    elif hasattr(labels, "to_dicts"):  # a polars frame
        table = frame_table(pd.DataFrame(labels.to_dicts()), "labels")
    else:
        raise TypeError(f"labels must be a path or a DataFrame; got a {type(labels).__name__}.")
    keywords = [name for name in wanted if not table.find(name) and is_keyword(name)]
    columns = [name for name in wanted if name not in keywords]
    ids = table.text(id_column).map(id_key)
    if ids.empty:
        raise ValueError("labels has no rows. Give one for each image, study or patient.")
    table.refuse(ids[ids == ""], f"each row needs its {id_column}")
    for name in columns:
        table.text(name)
    # Ids that a spreadsheet rounded can collide, and are reported as mangled further on.
    table = table.unique_by(
        ids.where(~ids.str.fullmatch(SCIENTIFIC), ids.index.to_numpy()), columns
    )

    lines = match_rows(scans, table, ids[table.cells.index], match)
    rows = scans.fields(lines, keywords)
    for name in columns:
        own = [lines[file] for file in rows.index]
        rows[name] = table.text(name)[own].to_numpy()
        for file, cell in rows[name][table.gaps(name)[own].to_numpy()].items():
            where = f"In {table.name}, {table.unit} {lines[file]}"
            hint = " If NA is a class, spell it out or pass a DataFrame." if cell == "NA" else ""
            scans.problems.add(file, f"{where} has no {name} for {file} ({cell!r}).{hint}")
    rows = rows.loc[[file not in scans.problems for file in rows.index]]
    rows, images = scans.load(rows, data_home, n_jobs)

    own = [lines[file] for file in rows.index]
    found = {
        name: _field_label(rows[name]) if name in keywords else table.label(name, own)
        for name in (utility, *hidden)
    }
    target_names, *names = (classes for _, classes in found.values())

    def label(wanted: list[str], is_single: bool) -> Data:
        frame = pd.DataFrame({name: found[name][0] for name in wanted})
        if (said := declared(frame, [name for name in wanted if found[name][1]])) is not None:
            return said
        return found[wanted[0]][0] if is_single else frame.to_numpy(copy=True)

    return Bunch(
        **images,
        target=label([utility], True),
        sensitive_features=label(hidden, single),
        groups=None if groups is None else pd.factorize(rows[groups])[0],
        target_names=target_names,
        sensitive_names=names[0] if single else list(names),
        DESCR=f"{len(rows)} DICOM images in [0, 1]. Utility label: {utility}. "
        f"Private label: {', '.join(hidden)}.",
    )
