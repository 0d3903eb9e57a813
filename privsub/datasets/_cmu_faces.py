"""CMU Face Images."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._input.parameters import check_choice
from privsub._io.home import StrPath
from privsub._io.images.pixels import read_pgm
from privsub.datasets._bunch import pixel_names, private_columns, table_bunch
from privsub.datasets._fetch import Arrays, Remote, fetch_arrays

# In the order of a file name's parts. The people are whoever the files name.
_CLASSES = {
    "person": (),
    "pose": ("left", "right", "straight", "up"),
    "expression": ("angry", "happy", "neutral", "sad"),
    "sunglasses": ("open", "sunglasses"),
}
_DESCR = """\
CMU Face Images

624 grey images of 20 people, in [0, 1], by pose (4 classes), expression (4) and sunglasses (2).
Any of those, or the person, can be the utility label or the private one.

Credit: Tom Mitchell, Carnegie Mellon University; UCI Machine Learning Repository.
Terms: educational use, with attribution.
"""


def _read_labels(name: str, scale: int) -> list[str]:
    labels = name.casefold().removesuffix(".pgm").removesuffix(f"_{scale}").rsplit("_", 3)
    known = list(_CLASSES.values())[1:]
    if len(labels) != 4 or any(a not in b for a, b in zip(labels[1:], known, strict=True)):
        raise ValueError(f"{name} is not named <person>_<pose>_<expression>_<open|sunglasses>")
    return labels


def _parse(files: dict[str, bytes], scale: int) -> Arrays:
    names = sorted(files)
    images = []
    for name in names:
        pixels, maxval = read_pgm(name, files[name])
        images.append(pixels / maxval)
        if pixels.shape != images[0].shape:
            raise ValueError(f"{name} has shape {pixels.shape} and {names[0]} {images[0].shape}")
    return {
        "images": np.stack(images),
        "labels": np.array([_read_labels(name, scale) for name in names]),
    }


def _remote(scale: int, files: dict[str, str | None], archive: str) -> Remote:
    return Remote(
        name="cmu_faces",
        title=f"CMU Faces (scale={scale}, from {archive})",
        urls=("https://archive.ics.uci.edu/static/public/124/cmu+face+images.zip",),
        files=files,
        parse=partial(_parse, scale=scale),
        max_bytes=200_000_000,
        hints=(archive, "face"),
        variant=f"scale{scale}",
    )


CMU_FACES = {
    1: _remote(1, {"*[!0-9].pgm": None}, "faces.tar.gz"),
    2: _remote(2, {"*_2.pgm": None}, "faces.tar.gz"),
    4: _remote(
        4,
        {"*_4.pgm": "acbf369dc419d8b69e609c737346ef71016fbcd284d2a8021d5c5f067049ff6c"},
        "faces_4.tar.gz",
    ),
}


def fetch_cmu_faces(
    source: StrPath | None = None,
    *,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
    utility: str = "pose",
    private: str | Sequence[str] = "sunglasses",
    scale: int = 4,
    as_frame: bool = False,
) -> Bunch:
    """Load CMU Faces: predict the pose and hide the sunglasses, or any other pair of labels.

    Parameters
    ----------
    source, data_home, download_if_missing
        As in :func:`fetch_har`.
    utility : {"pose", "sunglasses", "expression", "person"}, default="pose"
        The label to predict.
    private : str or list of str, default="sunglasses"
        The label or labels to hide, from the same four.
    scale : {4, 2, 1}, default=4
        The reduction, as in the file names: 4 is 32 x 30 pixels, 2 is 64 x 60, 1 is 128 x 120.
    as_frame : bool, default=False
        Return pandas objects in place of arrays.

    Returns
    -------
    sklearn.utils.Bunch
        ``data`` of shape (624, 960) and ``images`` of shape (624, 30, 32), each image divided by
        its file's ``maxval``; ``target``, an index into ``target_names``;
        ``sensitive_features``, an index into ``sensitive_names``; ``groups``, the person, or None
        where the person is one of the labels; ``feature_names``; ``frame``; and ``DESCR``.
    """
    check_choice("scale", scale, CMU_FACES)
    check_choice("utility", utility, _CLASSES)
    hidden = private_columns(private, _CLASSES, utility)
    arrays = fetch_arrays(CMU_FACES[scale], source, data_home, download_if_missing)
    names, codes = {}, pd.DataFrame()
    for (label, classes), column in zip(_CLASSES.items(), arrays["labels"].T, strict=True):
        names[label] = list(classes) or np.unique(column).tolist()
        codes[label] = np.searchsorted(names[label], column)
    images = arrays["images"]
    return table_bunch(
        images.reshape(len(images), -1),
        codes[utility],
        codes[private if isinstance(private, str) else hidden],
        groups=None if "person" in (utility, *hidden) else codes["person"],
        feature_names=pixel_names(*images.shape[1:]),
        as_frame=as_frame,
        images=images,
        target_names=names[utility],
        sensitive_names=names[private] if isinstance(private, str) else [names[n] for n in hidden],
        DESCR=_DESCR,
    )
