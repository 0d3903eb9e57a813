"""Writing DICOM files and SFR's label tables, for the benchmarks and the tests."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

_STUDY_HEADER = (
    "id,Negative for Pneumonia,Typical Appearance,Indeterminate Appearance,Atypical Appearance"
)


def write_dicom(path: Path, pixels: NDArray[Any], **fields: Any) -> Path:
    """Write a grey radiograph. ``fields`` are DICOM keywords, and need not hold valid values."""
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.set_pixel_data(pixels, "MONOCHROME2", fields.get("BitsStored", 8 * pixels.itemsize))
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        dataset.update(fields)
        dataset.save_as(path, enforce_file_format=True)
    return path


def compress_lossless(path: Path) -> None:
    """Rewrite a file as JPEG Lossless (1.2.840.10008.1.2.4.70), which pydicom cannot write."""
    import gdcm

    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    if not reader.Read():
        raise ValueError(f"GDCM cannot read {path}.")
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    if not change.Change():
        raise ValueError(f"GDCM cannot compress {path}.")
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    if not writer.Write():
        raise OSError(f"GDCM cannot write {path}.")


def write_sfr_tables(folder: Path, rows: Iterable[tuple[str, str, int]]) -> None:
    """Write both tables from (study, image, class) rows; classes follow the columns, 0 to 3."""
    studies, images = {}, ["id,boxes,label,StudyInstanceUID"]
    for study, image, label in rows:
        studies[study] = f"{study}_study," + ",".join(str(int(c == label)) for c in range(4))
        images.append(f"{image}_image,,none 1 0 0 1 1,{study}")
    (folder / "train_study_level.csv").write_text("\n".join([_STUDY_HEADER, *studies.values(), ""]))
    (folder / "train_image_level.csv").write_text("\n".join([*images, ""]))
