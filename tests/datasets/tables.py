"""Small made-up files in the layouts of the four table data sets, and ways to pack them."""

import hashlib
import io
import itertools
import tarfile
import zipfile
from dataclasses import replace

import numpy as np

from privsub._io.archive import matches


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def tarred(files, mode="w:gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def pinned(remote, files, **changes):
    """The data set as if ``files`` were the published ones."""
    by_name = sorted((name.rpartition("/")[2], content) for name, content in files.items())
    checksums = {
        pattern: hashlib.sha256(b"".join(c for n, c in by_name if matches(n, pattern))).hexdigest()
        for pattern in remote.files
    }
    return replace(remote, files=checksums, **changes)


def damaged(content, n_copies, seed=0):
    """Copies that are cut short, or have a few bytes changed, dropped or added."""
    rng = np.random.default_rng(seed)
    for kind in itertools.islice(itertools.cycle(range(4)), n_copies):
        at = int(rng.integers(len(content)))
        noise = rng.bytes(int(rng.integers(1, 4)))
        yield [
            content[:at],
            content[:at] + noise + content[at + len(noise) :],
            content[:at] + content[at + len(noise) :],
            content[:at] + noise + content[at:],
        ][kind]


def _lines(rows):
    return "".join(f"{row}\n" for row in rows).encode()


HAR_DATA = np.arange(18).reshape(6, 3) / 16 - 0.5


def har_files():
    files = {
        "features.txt": _lines(["1 tBodyAcc-mean()-X", "2 energy()-1,8", "3 energy()-1,8"]),
        "activity_labels.txt": _lines(["1 WALKING", "2 SITTING"]),
        "train/y_train.txt": _lines([1, 1, 2, 2]),
        "train/subject_train.txt": _lines([1, 1, 1, 3]),
        "test/y_test.txt": _lines([2, 1]),
        "test/subject_test.txt": _lines([2, 2]),
    }
    for part, rows in (("train", HAR_DATA[:4]), ("test", HAR_DATA[4:])):
        text = _lines("".join(f" {value: .7e}" for value in row) for row in rows)
        files[f"{part}/X_{part}.txt"] = text.replace(b"\n", b"\r\n")
    return {f"UCI HAR Dataset/{name}": content for name, content in files.items()}


def semeion_files():
    pixels, marks = np.eye(10, 256, 16), np.eye(10, dtype=int)
    rows = (
        "".join([*(f"{p:.4f} " for p in image), *(f"{m} " for m in mark)]) + "\r"
        for image, mark in zip(pixels, marks, strict=True)
    )
    return {"semeion.data": _lines(rows)}


def adult_files():
    row = "{}, {}, 1000, HS-grad, 9, Divorced, Sales, Unmarried, {}, {}, 0, 0, 40, Peru, {}".format
    train = [row(30, "Private", "White", "Male", ">50K"), row(41, "?", "Black", "Female", "<=50K")]
    test = ["|1x3 Cross validator", row(52, "State-gov", "White", "Female", ">50K.")]
    return {"adult.data": _lines([*train, ""]), "adult.test": _lines([*test, ""])}


def face_files(scales=(1, 2, 4)):
    """Image number ``i``, in the order of the names, is all ``i`` out of 100."""
    files = {}
    labels = itertools.product(["aa", "bb"], ["left", "up"], ["sad"], ["open", "sunglasses"])
    for (level, parts), scale in itertools.product(enumerate(labels), scales):
        width, height = 128 // scale, 120 // scale
        name = f"faces/{parts[0]}/{'_'.join(parts)}{f'_{scale}' * (scale > 1)}"
        header = f"P5\n{width} {height}\n100\n".encode()
        files[f"{name}.pgm"] = header + bytes([level]) * (width * height)
        files[f"{name.replace('sad', 'angry')}.bad"] = b"P5 broken"
    return files
