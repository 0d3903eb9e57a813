"""CelebFaces Attributes (CelebA), from the user's own copy."""

import filecmp
import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from privsub._input.parameters import check_choice
from privsub._input.types import Array
from privsub._io.home import StrPath
from privsub._io.images.array import ImageArray
from privsub._io.images.cache import Decoder, cache_images, decode_all
from privsub._io.images.folder import Folder
from privsub._io.images.pixels import Size, _PhotoFiles, read_photo, read_size
from privsub._io.problems import Problems, warn
from privsub._io.tables.labels import LabelTable, read_table
from privsub._utils.errors import require
from privsub.datasets._bunch import PARTITIONS, private_columns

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
_EXTENSION = re.compile(r"(\.(jpe?g|png))?\.([a-z]\w{1,3}|0+)$")  # Also the .0 of a float.
# Where several folders hold an image of one name, these win, in this order.
_FOLDERS = ("img_align_celeba", "align", "img_celeba")
_FIRST_OF_PARTITION = (162771, 182638)


def _stem(name: str) -> str:
    """The id in a file name. Its zeros count: CelebA-HQ's 1.jpg is not CelebA's 000001.jpg."""
    return _EXTENSION.sub("", name.replace("\\", "/").rpartition("/")[2].casefold())


def _by_image(
    table: LabelTable, id_column: str, columns: Sequence[str], known: Collection[str]
) -> tuple[LabelTable, pd.Series]:
    """The table with one row for each image, and the ids, which should be among ``known``."""
    names = table.text(id_column)
    table.refuse(names[names == ""], "each row needs an image name")
    ids = names.map(_stem)
    # A spreadsheet drops the zeros of a number, but not of a file name.
    short = ids[names.str.fullmatch(r"[1-9]\d{0,4}(\.0+)?")]
    if not short.isin(known).any():
        ids.update(short.str.zfill(6))
    else:
        doubtful = short[short.str.zfill(6).isin(known)]
        table.refuse(doubtful, "a number may mean an image with leading zeros or one without")
    table = table.unique_by(ids, columns)
    return table, ids[table.cells.index]


def _read_attributes(
    path: Path, wanted: Sequence[str], images: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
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
    table, ids = _by_image(table, id_column, names, images)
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
    table, keys = _by_image(table, "image_id", [column], ids)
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
    elif ids.str.fullmatch("[0-9]{6}").all():
        codes = np.searchsorted(_FIRST_OF_PARTITION, ids.astype(int), side="right")
    else:
        raise folder.lacks("list_eval_partition.txt, which renamed images need")
    return np.array(PARTITIONS)[codes]


def _find_images(folder: Folder) -> dict[str, list[Path]]:
    """The files of each id, shallowest first."""
    images: dict[str, list[Path]] = {}
    for file in folder.ending(".jpg", ".jpeg", ".png"):
        images.setdefault(_stem(file.name), []).append(file)
    return images


def _choose_images(folder: Folder, images: dict[str, list[Path]], ids: pd.Index) -> list[Path]:
    """The file of each id, unless the folder shows that it may be another photograph."""

    def rank(file: Path) -> int:
        name = str(file).removeprefix(str(folder.root)).lower()
        return next((i for i, hint in enumerate(_FOLDERS) if hint in name), len(_FOLDERS))

    paths = []
    for name in ids:
        first, *others = sorted(images[name], key=rank)
        for other in others:
            rival = rank(other) == rank(first) > 0 and other.parent != first.parent
            if rival and not filecmp.cmp(first, other, shallow=False):
                raise ValueError(f"{first} and {other} fit the same row. Move one folder away.")
        paths.append(first)
    return paths


def _check_numbering(
    folder: Folder, images: dict[str, list[Path]], ids: pd.Index, paths: Sequence[Path]
) -> None:
    """Refuse images that are numbered as in CelebA-HQ, unless the table is numbered so too."""
    # CelebA counts from 1 and CelebA-HQ from 0, with leading zeros in some copies.
    zeros = [name for name in images if set(name) == {"0"} and name not in ids]
    parents = {file.parent for name in zeros for file in images[name]}
    renumbered = any(file.parent in parents for file in paths)
    if folder.table("CelebA-HQ-to-CelebA-mapping") and "0" not in ids:
        renumbered |= any(file.stem.isdecimal() and len(file.stem) < 6 for file in paths)
    if not paths:
        renumbered = any(name.isdecimal() and name.zfill(6) in ids for name in images)
    if renumbered:
        raise ValueError(
            f"The images under {folder.root} seem to be numbered as in CelebA-HQ, whose 1.jpg is "
            "not CelebA's 000001.jpg. Give them CelebA's names, which are in the orig_file column "
            "of CelebA-HQ-to-CelebA-mapping.txt."
        )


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
        are there. Rows without an image are left out, with one warning. Names must agree,
        zeros included, so CelebA-HQ's renumbered images are refused.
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
    images = _find_images(folder)
    attributes, (utility, *hidden) = _read_attributes(attribute_file, wanted, list(images))
    private_columns(hidden, attributes.columns, utility)

    present = attributes.index.isin(list(images))
    paths = _choose_images(folder, images, attributes.index[present])
    _check_numbering(folder, images, attributes.index, paths)
    if not paths:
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

    paths = list(compress(paths, keep))
    shape = shape or _first_size(paths, problems)
    decoder = Decoder("photo", partial(read_photo, size=shape), (3, *shape), np.uint8)
    source: Any = None
    if cache:
        source = cache_images(
            folder.root,
            paths,
            decoder,
            everything=chain.from_iterable(images.values()),
            problems=problems,
            data_home=data_home,
            n_jobs=n_jobs,
        )
    elif problems.skip:
        decode_all(decoder, dict.fromkeys(paths), problems, n_jobs)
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
