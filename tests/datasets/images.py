"""Small made-up folders in the layouts of CelebA and SFR."""

import numpy as np
from PIL import Image

from benchmarks._dicom_files import write_dicom, write_sfr_tables

ATTRIBUTES = ["Blond_Hair", "Eyeglasses", "Heavy_Makeup", "Male", "Young"]


def celeba_bits(n_images):
    """Attribute ``k`` of image ``i`` is bit ``k`` of ``i``."""
    return np.arange(n_images)[:, None] >> np.arange(len(ATTRIBUTES)) & 1


def celeba_partition(n_images):
    return np.searchsorted([0.5 * n_images, 0.75 * n_images], np.arange(n_images), side="right")


def write_celeba(folder, n_images=16, *, kaggle=False):
    """Red shows the first attribute and green shows Male. Two images share each identity."""
    names = [f"{i + 1:06d}.jpg" for i in range(n_images)]
    bits, rng = celeba_bits(n_images), np.random.default_rng(0)
    images = folder / ("img_align_celeba" if kaggle else "Img") / "img_align_celeba"
    images.mkdir(parents=True)
    for name, row in zip(names, bits, strict=True):
        colour = (200 * row[0], 200 * row[3], int(rng.integers(256)))
        Image.new("RGB", (18, 22), colour).save(images / name)
    values, partition = 2 * bits - 1, celeba_partition(n_images)

    def write(path, header, columns, delimiter, width=0):
        rows = zip(names, np.reshape(columns, (n_images, -1)), strict=True)
        lines = [delimiter.join([name, *(f"{v:{width}d}" for v in row)]) for name, row in rows]
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text("\n".join([*header, *lines, ""]), newline="\r\n")

    if kaggle:
        write("list_attr_celeba.csv", [",".join(["image_id", *ATTRIBUTES])], values, ",")
        write("list_eval_partition.csv", ["image_id,partition"], partition, ",")
    else:
        header = [str(n_images), " ".join(ATTRIBUTES) + " "]
        write("Anno/list_attr_celeba.txt", header, values, " ", width=2)
        write("Anno/identity_CelebA.txt", [], 100 + np.arange(n_images) // 2, " ")
        write("Eval/list_eval_partition.txt", [], partition, " ")
    return folder


def sfr_study(i):
    """The first two ids are ones that a spreadsheet takes for numbers."""
    return {0: "000123456789", 1: "123456789e10"}.get(i, f"abc{i:09x}")


def sfr_file(folder, i):
    return folder / "train" / sfr_study(i) / f"5e{i:010x}" / f"f{i:011x}.dcm"


def write_scan(path, i, **fields):
    """Scan ``i`` of patient ``i // 2``: dark noise, with a bright top if ``i`` is odd."""
    pixels = np.random.default_rng(i).integers(0, 1000, (24, 20)).astype(np.uint16)
    pixels[slice(12) if i % 2 else slice(12, None)] += 3000
    inverted = i % 3 == 0
    header = {
        "BitsStored": 12,
        "PhotometricInterpretation": "MONOCHROME1" if inverted else "MONOCHROME2",
        "PatientID": f"patient{i // 2:05d}",
        "PatientName": "Secret^Name",
        "PatientSex": "FM"[i // 2 % 2],
        "StudyInstanceUID": sfr_study(i),
    }
    header = {key: value for key, value in (header | fields).items() if value is not None}
    return write_dicom(path, 4095 - pixels if inverted else pixels, **header)


def write_sfr(folder, n_images=8):
    """Odd scans are typical. Two more are of the other classes, and one is in ``test/``."""
    classes = [i % 2 for i in range(n_images)] + [2, 3]
    files = [write_scan(sfr_file(folder, i), i) for i in range(len(classes))]
    write_scan(folder / "test" / "aaa" / "bbb" / "ccc.dcm", 999)
    write_sfr_tables(folder, [(sfr_study(i), files[i].stem, c) for i, c in enumerate(classes)])
    return folder


def edit(path, old, new):
    """Replace the first ``old`` in a text file."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
