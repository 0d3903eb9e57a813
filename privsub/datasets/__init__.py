"""Data sets with a utility label and a private label."""

from privsub._io.images.array import ImageArray
from privsub._io.images.cache import _CachedImages as _CachedImages  # Pickles name it here.
from privsub._io.images.dicom import read_dicom
from privsub._io.images.pixels import _PhotoFiles as _PhotoFiles  # Pickles name it here.
from privsub._io.tables.file import TableFile
from privsub.datasets._adult import fetch_adult
from privsub.datasets._celeba import load_celeba
from privsub.datasets._cmu_faces import fetch_cmu_faces
from privsub.datasets._dicom_folder import load_dicom_folder
from privsub.datasets._har import fetch_har
from privsub.datasets._mnist import fetch_biased_mnist
from privsub.datasets._semeion import fetch_semeion
from privsub.datasets._sfr import load_sfr
from privsub.datasets._split_label import split_label

__all__ = [
    "ImageArray",
    "TableFile",
    "fetch_adult",
    "fetch_biased_mnist",
    "fetch_cmu_faces",
    "fetch_har",
    "fetch_semeion",
    "load_celeba",
    "load_dicom_folder",
    "load_sfr",
    "read_dicom",
    "split_label",
]
