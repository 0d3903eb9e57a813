"""SIIM-FISABIO-RSNA COVID-19 Detection (SFR), from the user's own copy."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._input.parameters import check_choice
from privsub._input.types import Array
from privsub._io.home import StrPath
from privsub._io.images.pixels import Size
from privsub._io.images.scans import Scans
from privsub._io.problems import warn
from privsub._io.tables.labels import LabelTable, read_table
from privsub.datasets._bunch import PARTITIONS

_REMEDY = (
    "Get SFR from https://www.kaggle.com/c/siim-covid19-detection (it needs a login), and pass "
    "the folder that holds train_study_level.csv and train/."
)
_DESCR = """\
SIIM-FISABIO-RSNA COVID-19 Detection (SFR)

Chest radiographs of the classes "Negative for Pneumonia" and "Typical Appearance", in [0, 1].
Utility label: that class. Private label: the patient's sex. `groups` numbers the patients.

Credit: the Society for Imaging Informatics in Medicine, the Foundation for the Promotion of
Health and Biomedical Research of Valencia Region, and the Radiological Society of North America.
Terms: non-commercial research, under the rules of the Kaggle competition.
"""
_CLASSES = ("Negative for Pneumonia", "Typical Appearance")
_OTHER_CLASSES = ("Indeterminate Appearance", "Atypical Appearance")
# The DisP paper has 5,000 training scans, 300 for validation and 600 for testing.
_SHARES = {"test": 600 / 5900, "validation": 300 / 5900}


def _ids(table: LabelTable, suffix: str) -> pd.Series:
    names = table.text("id")
    ids = names.map(lambda name: name.casefold().removesuffix(suffix))
    table.refuse(
        names[[not name.isalnum() for name in ids]],
        f"an id must be letters and digits, then {suffix} (a spreadsheet may have mangled it)",
    )
    return ids


def _read_studies(path: Path) -> dict[str, int]:
    """Each study's index into the two classes, or -1 for another class."""
    table = read_table(path, ["id", *_CLASSES])
    columns = [*_CLASSES, *filter(table.find, _OTHER_CLASSES)]
    table = table.unique_by(_ids(table, "_study"), columns)
    marks = np.column_stack(
        [table.codes(column, {0: 0, 1: 1}, required=column in _CLASSES) for column in columns]
    )
    # The mark may be in a column that is absent, or in a blank, which makes the sum NaN.
    unmarked = (marks.sum(axis=1) == 0) & (len(columns) == 4)
    wrong = unmarked | (np.nansum(marks, axis=1) > 1)
    table.refuse(table.text("id")[wrong], "a study must be marked with exactly one class")
    classes = np.where(marks[:, :2].any(axis=1), marks[:, 1], -1).astype(int)
    return dict(zip(_ids(table, "_study"), classes.tolist(), strict=True))


def _read_images(path: Path, studies: dict[str, int]) -> dict[str, str]:
    """Each image's study."""
    table = read_table(path, ["id", "StudyInstanceUID"])
    table = table.unique_by(_ids(table, "_image"), ["StudyInstanceUID"])
    study = table.text("StudyInstanceUID").map(lambda name: name.casefold().removesuffix("_study"))
    if len(unknown := study[~study.isin(list(studies))]):
        warn(
            table.describe(unknown, "a StudyInstanceUID is not a study of train_study_level.csv")
            + ". Either a spreadsheet mangled the id by reading it as a number, or the study "
            "table is incomplete. Such an image's study is taken from the name of its folder."
        )
    return dict(zip(_ids(table, "_image"), study, strict=True))


def _label_files(scans: Scans) -> dict[Path, int]:
    """The class of each file that is in one of the two classes."""
    folder = scans.folder
    if not (study_table := folder.table("train_study_level")):
        raise folder.lacks("train_study_level.csv")
    studies = _read_studies(study_table)
    image_table = folder.table("train_image_level")
    images = _read_images(image_table, studies) if image_table else {}
    labels: dict[Path, int] = {}
    seen, seen_studies, unlabelled = set(), set(), []
    for file in scans.files:
        parents = [part.casefold() for part in file.relative_to(folder.root).parts[:-1]]
        image = file.stem.casefold()
        named = [name for name in (*parents, images.get(image, "")) if name in studies]
        study = named[0] if named else None
        if len(set(named)) > 1:
            seen_studies.update(named)
            scans.problems.add(
                file,
                f"The folders of {file} and train_image_level.csv put it in more than one study "
                f"of {study_table.name}: {' and '.join(sorted(set(named)))}.",
            )
        elif study is None:
            if "test" not in parents:  # The competition's test folder has no labels.
                unlabelled.append(file)
        elif (study, image) not in seen:
            seen.add((study, image))
            seen_studies.add(study)
            if studies[study] >= 0:
                labels[file] = studies[study]
    if not labels:
        raise folder.lacks(f"image of a study that is marked {' or '.join(_CLASSES)}")
    if unlabelled:
        warn(
            f"{len(unlabelled)} DICOM files belong to no study of {study_table.name} and are left "
            f"out, such as {unlabelled[0]}. The table may be truncated, or its ids mangled."
        )
    found = {file.stem.casefold() for file in scans.files}
    absent = [i for i, study in images.items() if i not in found and studies.get(study, 0) >= 0]
    absent_studies = [s for s, label in studies.items() if label >= 0 and s not in seen_studies]
    if absent or absent_studies:
        count = f"{len(absent)} images" if absent else f"{len(absent_studies)} studies"
        warn(
            f"{count} of the label tables are not under {folder.root}, such as "
            f"{(absent or absent_studies)[0]}. Loading the other {len(labels)} images."
        )
    return labels


def _split_patients(patients: pd.Series) -> Array:
    """Deal whole patients to the partitions, in an order that no library's version can change."""
    counts = patients.value_counts()
    waiting = sorted(counts.index, key=lambda name: hashlib.sha256(name.encode()).digest())
    partition = dict.fromkeys(waiting, "train")
    for name, share in _SHARES.items():
        n_images = 0
        while n_images < share * len(patients) and len(waiting) > 1:
            patient = waiting.pop()
            partition[patient] = name
            n_images += counts[patient]
    return np.array([partition[patient] for patient in patients])


def load_sfr(
    path: StrPath,
    *,
    subset: str = "all",
    size: Size = 448,
    errors: str = "raise",
    n_jobs: int | None = None,
    data_home: StrPath | None = None,
) -> Bunch:
    """Load SFR's chest X-rays from your own copy: predict pneumonia, hide the patient's sex.

    The classes are "Negative for Pneumonia" (0) and "Typical Appearance" (1); studies of the
    other two are left out. The first call decodes the images into a memory-mapped cache.

    Parameters
    ----------
    path : path
        The folder of ``train_study_level.csv``, ``train_image_level.csv`` and ``train/``.
    subset : {"all", "train", "validation", "test"}, default="all"
        A part of a fixed split by patient, in the DisP paper's proportions of 50 : 3 : 6. The
        split depends on which files the folder holds.
    size, errors, n_jobs, data_home
        As in :func:`load_dicom_folder`.

    Returns
    -------
    sklearn.utils.Bunch
        ``data``, an :class:`ImageArray` of shape (n, 1, height, width) in [0, 1]; ``target``, an
        index into ``target_names``; ``sensitive_features``, the header's ``PatientSex`` as an
        index into ``sensitive_names``, which starts ``["F", "M"]``; ``groups``, a number for
        each patient; ``partition``, each row's subset; ``filenames``; ``skipped``, the reason
        for each file that was left out; and ``DESCR``.
    """
    check_choice("subset", subset, ("all", *PARTITIONS))
    scans = Scans(path, _REMEDY, size, errors)
    labels = _label_files(scans)
    rows = scans.fields(labels, ["PatientSex", "PatientID"])
    sexes = ["F", "M", *sorted(set(rows["PatientSex"]) - {"F", "M"})]
    rows["patient"] = pd.factorize(rows["PatientID"])[0]
    rows["partition"] = _split_patients(rows["PatientID"])
    if subset != "all":
        rows = rows[rows["partition"] == subset]
        if rows.empty:
            raise ValueError(f"{path} has too few patients to fill subset={subset!r}; use 'all'.")
    rows, images = scans.load(rows, data_home, n_jobs)
    return Bunch(
        **images,
        target=np.array([labels[file] for file in rows.index]),
        sensitive_features=np.array([sexes.index(sex) for sex in rows["PatientSex"]]),
        groups=rows["patient"].to_numpy(copy=True),
        partition=np.array(rows["partition"].tolist()),
        target_names=list(_CLASSES),
        sensitive_names=sexes,
        DESCR=_DESCR,
    )
