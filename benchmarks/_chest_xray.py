"""A sample of NIH ChestX-ray14: as embeddings, and written out as a stand-in for SFR.

``chest_xray.zip`` holds ``Data_Entry_2017_v2020.csv`` and the images that it names, as JPEG or
PNG files under ``images/``. Credit: NIH Clinical Center; Wang et al., CVPR 2017.
"""

import hashlib
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from benchmarks._dicom_files import write_dicom, write_sfr_tables
from benchmarks._embeddings import WEIGHTS, embed
from privsub._io.home import StrPath, cache_folder

_SIDE = 128


def _archive(source: StrPath) -> Path:
    return Path(source) / "chest_xray.zip" if Path(source).is_dir() else Path(source)


def read_chest_xray(source: StrPath) -> tuple[NDArray[np.uint8], pd.DataFrame]:
    """Grey images of 128 x 128, and their ``name``, ``finding``, ``sex`` and ``patient``."""
    from PIL import Image

    with zipfile.ZipFile(_archive(source)) as archive:
        with archive.open("Data_Entry_2017_v2020.csv") as file:
            table = pd.read_csv(file)
        members = {Path(name).stem: name for name in archive.namelist()}
        names = table["Image Index"].str.removesuffix(".png")
        images = []
        for name in names:
            with archive.open(members[name]) as file, Image.open(file) as image:
                images.append(np.asarray(image.convert("L").resize((_SIDE, _SIDE))))
    labels = {
        "name": names,
        "finding": (table["Finding Labels"] != "No Finding").astype(int),
        "sex": table["Patient Gender"],
        "patient": table["Patient ID"],
    }
    return np.stack(images), pd.DataFrame(labels)


def chest_xray_embeddings(source: StrPath, *, weights: str = WEIGHTS) -> Bunch:
    """Frozen ResNet-18 features of ``chest_xray.zip``, or of the one in the folder ``source``.

    ``data`` has 512 columns, ``target`` is 1 for any finding, ``sensitive_features`` is 1 for
    men, and ``groups`` is the patient.
    """
    images, labels = read_chest_xray(source)
    return Bunch(
        data=embed(images[:, None] / np.float32(255), [_archive(source)], weights=weights),
        target=labels["finding"].to_numpy(),
        sensitive_features=(labels["sex"] == "M").to_numpy(dtype=int),
        groups=labels["patient"].to_numpy(),
    )


def _hex_id(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def stand_in_folder(source: StrPath) -> Path:
    """Write the images as 12-bit DICOM in SFR's layout, with any finding as the typical class.

    Every fourth image is MONOCHROME1, which is about SFR's share. The folder is kept in the cache.
    """
    folder = cache_folder(None, "sfr_stand_in") / _hex_id(_archive(source).read_bytes())
    if (folder / "train_image_level.csv").exists():  # It is written last.
        return folder
    images, labels = read_chest_xray(source)
    rows = []
    for position, (image, row) in enumerate(zip(images, labels.itertuples(), strict=True)):
        study, series, name = (_hex_id(level, row.name) for level in ("study", "series", "image"))
        pixels = np.rint(image * (4095 / 255)).astype(np.uint16)
        inverted = position % 4 == 0
        write_dicom(
            folder / "train" / study / series / f"{name}.dcm",
            4095 - pixels if inverted else pixels,
            BitsStored=12,
            PhotometricInterpretation="MONOCHROME1" if inverted else "MONOCHROME2",
            PatientSex=row.sex,
            PatientID=_hex_id("patient", row.patient),
        )
        rows.append((study, name, row.finding))
    write_sfr_tables(folder, rows)
    return folder
