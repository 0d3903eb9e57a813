"""Human Activity Recognition Using Smartphones."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._input.parameters import check_choice
from privsub._input.types import Array
from privsub._io.home import StrPath
from privsub._io.tables.text import numbered_lines, read_matrix
from privsub.datasets._bunch import table_bunch
from privsub.datasets._fetch import Arrays, Remote, fetch_arrays

_DESCR = """\
Human Activity Recognition Using Smartphones (UCI HAR)

10,299 windows of 2.56 s from a phone on the waist of 30 people, each with 561 features.
Utility label: the activity (6 classes). Private label: the person (1 to 30).
Neighbouring windows overlap by half; `groups` numbers each unbroken run of one activity.

Credit: Anguita, Ghio, Oneto, Parra and Reyes-Ortiz, 2013; UCI Machine Learning Repository.
Terms: the data set's README asks for a citation and forbids commercial use.
"""


def _read_names(name: str, content: bytes) -> list[str]:
    """Read lines such as ``3 WALKING_DOWNSTAIRS``, numbered from 1."""
    names: list[str] = []
    for number, line in numbered_lines(content):
        fields = line.split(maxsplit=1)
        if len(fields) != 2 or fields[0] != str(len(names) + 1):
            raise ValueError(f"line {number} of {name} should be '{len(names) + 1} <name>'")
        names.append(fields[1])
    if not names:
        raise ValueError(f"{name} is empty")
    return names


def _number_repeats(names: list[str]) -> list[str]:
    """Make names unique as pandas does: ``a``, ``a.1``, ``a.2``."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        unique.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return unique


def _read_codes(name: str, content: bytes, n_rows: int, largest: int) -> Array:
    codes = read_matrix(name, content, 1)[:, 0]
    if len(codes) != n_rows:
        raise ValueError(
            f"{name} has {len(codes)} rows and its feature file has {n_rows}, so one is truncated"
        )
    if len(bad := np.flatnonzero((codes != np.round(codes)) | (codes < 1) | (codes > largest))):
        raise ValueError(
            f"row {bad[0] + 1} of {name} is {codes[bad[0]]:g}, not a whole number "
            f"from 1 to {largest}"
        )
    return codes.astype(np.int64)


def _parse(files: dict[str, bytes]) -> Arrays:
    features = _read_names("features.txt", files["features.txt"])
    activities = _read_names("activity_labels.txt", files["activity_labels.txt"])
    parts = []
    for part in ("train", "test"):
        x, y, subject = (f"{stem}_{part}.txt" for stem in ("X", "y", "subject"))
        data = read_matrix(x, files[x], len(features))
        parts.append(
            {
                "data": data,
                "activity": _read_codes(y, files[y], len(data), len(activities)) - 1,
                "subject": _read_codes(subject, files[subject], len(data), 10**9),
                "part": np.full(len(data), part),
            }
        )
    return {
        **{key: np.concatenate([part[key] for part in parts]) for key in parts[0]},
        "feature_names": np.array(_number_repeats(features)),
        "activity_names": np.array(activities),
    }


HAR = Remote(
    name="har",
    title="UCI HAR",
    urls=(
        "https://archive.ics.uci.edu/static/public/240/"
        "human+activity+recognition+using+smartphones.zip",
    ),
    files={
        "X_train.txt": "9c1246099c8d5463779eec5a3845cc3898df9d8c715441ab2a1232d4421fc42f",
        "y_train.txt": "415b3357e2e2d5e70a45c781947c6bdd80e0410a579d862eedcd6bbce3c694ef",
        "subject_train.txt": "66e1e2fbe9b396fa5155f531dc3348c803f503be663e2318772d49947db9153a",
        "X_test.txt": "99035209add50d17650e847d8a4658d784a5707466ebb7c2deb97c28e5250a78",
        "y_test.txt": "2a94cb53ca46b956c1b2aebd4a09a72badd8a8e9ea9cdfe9f31b3306a08666bb",
        "subject_test.txt": "63b8c577f4a85431c06bd87f6384608c90a9f72f05c7956dd21255dc63515c07",
        "features.txt": "b384889885b1c8680ecf250e0e605b4c79536cdf09ce9f2fa7225a3c6773b5c7",
        "activity_labels.txt": "f6e6b292704438261f0283b2a82659ab0661447dc16520938bdf379ed1bf8de0",
    },
    parse=_parse,
    max_bytes=400_000_000,
    hints=("uci har", "activity"),
)


def fetch_har(
    source: StrPath | None = None,
    *,
    data_home: StrPath | None = None,
    download_if_missing: bool = True,
    subjects: Iterable[int] | None = None,
    subset: str = "all",
    as_frame: bool = False,
) -> Bunch:
    """Load UCI HAR: predict the activity, hide the person.

    Parameters
    ----------
    source : path, optional
        The archive, the unpacked folder, or a folder that holds either. By default the data
        comes from the cache or is downloaded. A source that differs from the published files is
        loaded with a warning.
    data_home : path, optional
        The cache folder. By default ``$PRIVSUB_DATA``, or else the user's cache folder.
    download_if_missing : bool, default=True
        If False, raise an ``OSError`` in place of downloading.
    subjects : iterable of int, optional
        Keep only these people, numbered 1 to 30. The RDCA paper has 19 of them.
    subset : {"all", "train", "test"}, default="all"
        The published parts. They share no person, so they do not suit an attack on identity.
    as_frame : bool, default=False
        Return pandas objects in place of arrays.

    Returns
    -------
    sklearn.utils.Bunch
        ``data`` of shape (10299, 561); ``target``, the activity as an index into
        ``target_names``; ``sensitive_features``, the person; ``groups``, a number for each
        unbroken run of one activity, whose windows overlap; ``feature_names``, made unique;
        ``frame``, features and both labels if ``as_frame``; and ``DESCR``.
    """
    check_choice("subset", subset, ("all", "train", "test"))
    arrays = fetch_arrays(HAR, source, data_home, download_if_missing)
    activity, subject = arrays["activity"], arrays["subject"]
    starts = (np.diff(activity, prepend=-1) != 0) | (np.diff(subject, prepend=-1) != 0)
    keep = (arrays["part"] == subset) | (subset == "all")
    if subjects is not None:
        wanted = list(subjects) if isinstance(subjects, Iterable) else []
        present = np.unique(subject[keep]).tolist()
        if not wanted or any(person not in present for person in wanted):
            raise ValueError(
                f"subjects must list some of the people in subset={subset!r}, which are "
                f"{present}, such as range(1, 20); got {subjects!r}."
            )
        keep &= np.isin(subject, wanted)
    return table_bunch(
        arrays["data"] if keep.all() else arrays["data"][keep],
        pd.Series(activity[keep], name="activity"),
        pd.Series(subject[keep], name="subject"),
        groups=pd.Series(np.cumsum(starts)[keep] - 1, name="recording"),
        feature_names=arrays["feature_names"].tolist(),
        as_frame=as_frame,
        target_names=arrays["activity_names"].tolist(),
        DESCR=_DESCR,
    )
