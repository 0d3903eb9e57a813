"""Semeion Handwritten Digit."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._io.home import StrPath
from privsub._io.tables.text import read_matrix
from privsub.datasets._bunch import pixel_names, table_bunch
from privsub.datasets._fetch import Arrays, Remote, fetch_arrays
from privsub.datasets._split_label import split_label

_SIDE = 16
_FILE = "semeion.data"
_DESCR = """\
Semeion Handwritten Digit

1,593 digits by about 80 people, as 16 x 16 pixels of 0 or 1.
The digit is split into a utility label and a private one; -1 stands for the other digits.

Credit: Tactile Srl, Brescia, and the Semeion Research Center of Sciences of Communication, Rome.
Terms: CC BY 4.0.
"""


def _parse(files: dict[str, bytes]) -> Arrays:
    matrix = read_matrix(_FILE, files[_FILE], _SIDE**2 + 10)
    pixels, one_hot = np.hsplit(matrix, [_SIDE**2])
    bad = ~np.isin(matrix, (0, 1)).all(axis=1) | (one_hot.sum(axis=1) != 1)
    if bad.any():
        raise ValueError(
            f"row {bad.argmax() + 1} of {_FILE} should hold only 0 and 1, and mark one digit"
        )
    return {"pixels": pixels.astype(np.uint8), "digits": one_hot.argmax(axis=1)}


SEMEION = Remote(
    name="semeion",
    title="Semeion",
    urls=("https://archive.ics.uci.edu/static/public/178/semeion+handwritten+digit.zip",),
    files={_FILE: "f43228ae3da5ea6a3c95069d53450b86166770e3b719dcc333182128fe08d4b1"},
    parse=_parse,
    max_bytes=20_000_000,
)


def fetch_semeion(
    source: StrPath | None = None,
    *,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
    private_classes: Iterable[int] = (5, 6, 7, 8, 9),
    as_frame: bool = False,
) -> Bunch:
    """Load Semeion's handwritten digits: recognise some digits, hide the others.

    Parameters
    ----------
    source, data_home, download_if_missing
        As in :func:`fetch_har`.
    private_classes : iterable of int, default=(5, 6, 7, 8, 9)
        The digits to hide. The RDCA paper's second experiment hides ``range(5)``.
    as_frame : bool, default=False
        Return pandas objects in place of arrays.

    Returns
    -------
    sklearn.utils.Bunch
        ``data`` of shape (1593, 256); ``images`` of shape (1593, 16, 16); ``digits``, from 0 to
        9; ``target`` and ``sensitive_features``, which :func:`split_label` makes of the digits,
        with -1 for the rest; ``feature_names``; ``frame``; and ``DESCR``. ``groups`` is None, as
        the writers are not recorded.
    """
    arrays = fetch_arrays(SEMEION, source, data_home, download_if_missing)
    target, private = split_label(pd.Series(arrays["digits"]), private_classes)
    data = arrays["pixels"].astype(np.float64)
    return table_bunch(
        data,
        target,
        private,
        feature_names=pixel_names(_SIDE, _SIDE),
        as_frame=as_frame,
        images=data.reshape(-1, _SIDE, _SIDE),
        digits=arrays["digits"],
        DESCR=_DESCR,
    )
