"""Data sets with a utility label and a private label."""

from privsub.datasets._adult import fetch_adult
from privsub.datasets._cmu_faces import fetch_cmu_faces
from privsub.datasets._har import fetch_har
from privsub.datasets._image_array import ImageArray
from privsub.datasets._semeion import fetch_semeion
from privsub.datasets._split_label import split_label

__all__ = [
    "ImageArray",
    "fetch_adult",
    "fetch_cmu_faces",
    "fetch_har",
    "fetch_semeion",
    "split_label",
]
