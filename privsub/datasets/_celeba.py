"""CelebFaces Attributes (CelebA), from the user's own copy."""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._input.parameters import check_choice
from privsub._input.types import Array
from privsub._system.optional import require
from privsub.datasets._bunch import PARTITIONS, private_columns
from privsub.datasets._home import StrPath
from privsub.datasets._images.array import ImageArray
from privsub.datasets._images.cache import Decoder, cache_images, check_images
from privsub.datasets._images.folder import Folder
from privsub.datasets._images.pixels import Size, _PhotoFiles, read_photo, read_size
from privsub.datasets._numbers import as_number
from privsub.datasets._problems import Problems, warn
from privsub.datasets._table import LabelTable, read_table

_REMEDY = (
    "Get CelebA from https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html or Kaggle, and put "
    "list_attr_celeba.txt (or .csv) and the unpacked img_align_celeba folder under one folder."
)
_DESCR = """\
CelebFaces Attributes (CelebA)

202,599 face photographs of 10,177 people, each with 40 yes-or-no attributes.
Any attribute can be the utility label or the private one. Images are RGB in [0, 1].

Credit: Ziwei Liu, Ping Luo, Xiaogang Wang and Xiaoou Tang, "Deep Learning Face Attributes in
the Wild", ICCV 2015.
Terms: non-commercial research only, and no redistribution.
"""
_YES_OR_NO: dict[float, int] = {1: 1, -1: 0, 0: 0}
_ID_COLUMNS = ("image_id", "image_name", "file_name", "image", "file", "name", "path", "id")
_FIRST_OF_PARTITION = (162771, 182638)


def _stem(name: str) -> str:
    """The id in a file name. A spreadsheet drops the zeros of a bare number."""
    stem = name.replace("\\", "/").rpartition("/")[2].partition(".")[0].casefold()
    return stem.zfill(6) if stem.isdecimal() else stem


def _by_image(
    table: LabelTable, id_column: str, columns: Sequence[str]
) -> tuple[LabelTable, pd.Series]:
    """The table with one row for each image, and the images' ids."""
    names = table.text(id_column)
    table.refuse(names[names == ""], "each row needs an image name")
    ids = names.map(_stem)
    table = table.unique_by(ids, columns)
    return table, ids[table.cells.index]


def _read_attributes(path: Path, wanted: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """The attributes as 0 or 1 by image id, and the file's own spelling of ``wanted``."""
    table = read_table(path, [*wanted, "image_id", "Male", "Young"])
    id_column = next(filter(None, map(table.find, _ID_COLUMNS)), None)
    spelt = [str(table.text(name).name) for name in wanted]
    if id_column is None or id_column in spelt:
        raise ValueError(
            f"{path} has no column of image names beside its attributes. Call that column "
            "image_id; in the official text file, remove any extra word from the line of names."
        )
    if table.title.isdecimal() and table.title != str(len(table.cells)):
        warn(
            f"{path} announces {table.title} images and lists {len(table.cells)}. If you did not "
            "edit it, it is truncated: get it again."
        )
    names = [name for name in table.cells if name != id_column]
    table, ids = _by_image(table, id_column, names)
    attributes = {}
    for name in names:
        try:
            codes = table.codes(name, _YES_OR_NO, required=name in spelt)
        except ValueError:
            # A column of the user's own notes is no attribute, and no reason to stop.
            if name in spelt or table.text(name).isin(["1", "-1"]).mean() > 0.5:
                raise
            continue
        if codes.count():
            attributes[name] = codes.astype("Int8" if codes.hasnans else np.int8).array
    return pd.DataFrame(attributes, index=pd.Index(ids, name="image_id")), spelt


def _look_up(path: Path, column: str, ids: pd.Index, meanings: dict[float, int] | None) -> Array:
    """Look up ``ids`` in a file that gives each image a whole number."""
    table = read_table(path, ["image_id", column], headerless=True)
    table, keys = _by_image(table, "image_id", [column])
    numbers = table.codes(column, meanings) if meanings else table.whole_numbers(column)
    positions = pd.Index(keys).get_indexer(ids)
    if len(absent := ids[positions < 0]):
        raise ValueError(
            f"{path} lacks {len(absent)} of the images, such as {absent[0]}. It may be "
            "truncated: get it again."
        )
    return numbers.to_numpy()[positions]


def _read_partition(folder: Folder, ids: pd.Index) -> Array:
    if path := folder.table("list_eval_partition"):
        codes = _look_up(path, "partition", ids, {0: 0, 1: 1, 2: 2})
    elif not (numbers := ids.map(as_number)).hasnans:
        codes = np.searchsorted(_FIRST_OF_PARTITION, numbers, side="right")
    else:
        raise folder.lacks("list_eval_partition.txt, which renamed images need")
    return np.array(PARTITIONS)[codes]


def _find_images(folder: Folder) -> dict[str, Path]:
    """Each image by its id. Aligned ones win over the uncropped ones of the same name."""
    files = folder.ending(".jpg", ".jpeg", ".png")
    files.sort(key=lambda file: "align" not in str(file).removeprefix(str(folder.root)).lower())
    return {_stem(file.name): file for file in reversed(files)}


def _first_size(paths: Sequence[Path], problems: Problems) -> tuple[int, int]:
    for path in paths:
        try:
            return read_size(read_photo(path, None).shape[1:])
        except ValueError as error:
            problems.add(path, str(error))
    return 1, 1  # Nothing can be read, which the loader goes on to report.


def load_celeba(
    path: StrPath,
    *,
    utility: str = "Blond_Hair",
    private: str | Sequence[str] = "Male",
    subset: str = "all",
    size: Size | None = 224,
    cache: bool = False,
    errors: str = "raise",
    n_jobs: int | None = None,
    data_home: StrPath | None = None,
) -> Bunch:
    """Load CelebA from your own copy: predict one attribute, hide another.

    Parameters
    ----------
    path : path
        A folder that holds, at any depth, the images and ``list_attr_celeba.txt`` or Kaggle's
        ``list_attr_celeba.csv``. ``list_eval_partition`` and ``identity_CelebA`` are read if they
        are there. Rows without an image are left out, with one warning.
    utility : str, default="Blond_Hair"
        The attribute to predict.
    private : str or list of str, default="Male"
        The attribute or attributes to hide.
    subset : {"all", "train", "validation", "test"}, default="all"
        The official partition to load.
    size : int, (height, width) or None, default=224
        The size to stretch images to. None takes that of the first image, usually (218, 178).
    cache : bool, default=False
        Decode every image now, into a memory-mapped cache of ``3 * height * width`` bytes an
        image. By default each image is decoded whenever it is read.
    errors : {"raise", "skip"}, default="raise"
        A corrupt image raises an error that names it, when it is decoded. ``"skip"`` decodes
        every image now and leaves the corrupt ones out.
    n_jobs : int, optional
        The number of decoding processes. By default all cores, or one for a few files.
    data_home : path, optional
        The cache folder. By default ``$PRIVSUB_DATA``, or else the user's cache folder.

    Returns
    -------
    sklearn.utils.Bunch
        ``data``, an :class:`ImageArray` of shape (n, 3, height, width) in [0, 1]; ``target`` and
        ``sensitive_features``, 0 or 1; ``target_names`` and ``sensitive_names``; ``groups``, the
        identities, or None without their file; ``partition``, each row's subset;
        ``attributes``, a frame of all the attributes; ``filenames``; ``skipped``, the reason for
        each file that was left out; and ``DESCR``.
    """
    check_choice("subset", subset, ("all", *PARTITIONS))
    problems = Problems(errors)
    shape = None if size is None else read_size(size)
    require("PIL.Image", extra="images")
    folder = Folder(path, _REMEDY)
    if not (attribute_file := folder.table("list_attr_celeba")):
        raise folder.lacks("list_attr_celeba.txt or list_attr_celeba.csv")
    single = not isinstance(private, list | tuple)
    wanted: list[Any] = [utility, private] if single else [utility, *private]
    attributes, (utility, *hidden) = _read_attributes(attribute_file, wanted)
    private_columns(hidden, attributes.columns, utility)

    images = _find_images(folder)
    present = attributes.index.isin(list(images))
    if not present.any():
        raise folder.lacks(f"image that {attribute_file.name} names")
    if not present.all():
        warn(
            f"{(~present).sum()} of the {len(present)} images in {attribute_file.name} are not "
            f"under {folder.root}, such as {attributes.index[~present][0]}. Loading the rest."
        )
    attributes = attributes[present]
    partition = _read_partition(folder, attributes.index)
    if not (keep := (partition == subset) | (subset == "all")).any():
        raise folder.lacks(f"image of subset={subset!r}")
    attributes, partition = attributes[keep], partition[keep]
    identities = folder.table("identity_CelebA")
    groups = _look_up(identities, "identity", attributes.index, None) if identities else None

    paths = [images[name] for name in attributes.index]
    shape = shape or _first_size(paths, problems)
    decoder = Decoder("photo", partial(read_photo, size=shape), (3, *shape), np.uint8)
    source: Any = None
    if cache:
        source = cache_images(
            folder.root,
            paths,
            decoder,
            everything=images.values(),
            problems=problems,
            data_home=data_home,
            n_jobs=n_jobs,
        )
    elif problems.skip:
        check_images(paths, decoder, problems, n_jobs)
    good = np.array([file not in problems for file in paths])
    problems.report(good.sum())
    attributes, paths = attributes[good], list(compress(paths, good))
    names = [[f"not {name}", name] for name in (utility, *hidden)]
    return Bunch(
        data=ImageArray(source or _PhotoFiles(folder.root, paths, shape)),
        target=attributes[utility].to_numpy(np.int64),
        sensitive_features=attributes[hidden[0] if single else hidden].to_numpy(np.int64),
        groups=None if groups is None else groups[good],
        partition=partition[good],
        target_names=names[0],
        sensitive_names=names[1] if single else names[1:],
        attributes=attributes,
        filenames=np.array(list(map(str, paths)), dtype=object),
        skipped=problems.skipped,
        DESCR=_DESCR,
    )
