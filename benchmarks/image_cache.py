"""Time the image cache against decoding again, and measure its memory as a folder grows.

python -m benchmarks.image_cache [--scans 12] [--side 2000] [--counts 100 1600]
"""

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._dicom_files import compress_lossless, write_dicom
from privsub.datasets import ImageArray, load_dicom_folder, read_dicom

SIZE = 448
BATCH = 16


def write_scans(folder: Path, count: int, side: int, *, compressed: bool = False) -> list[Path]:
    """Copies of one smooth, noisy 12-bit scan, as links so that they take no room."""
    wave = np.sin(np.linspace(0, 6, side))
    noise = np.random.default_rng(0).normal(scale=20, size=(side, side))
    pixels = (2048 + 1500 * np.outer(wave, wave) + noise).astype(np.uint16)
    paths = [folder / "scans" / f"{i}.dcm" for i in range(count)]
    write_dicom(paths[0], pixels, BitsStored=12, PatientSex="F", PatientID="0")
    if compressed:
        compress_lossless(paths[0])
    for path in paths[1:]:
        os.link(paths[0], path)
    return paths


def load(folder: Path, count: int) -> ImageArray:
    labels = pd.DataFrame({"id": range(count), "finding": 0})
    options: dict[str, Any] = {"size": SIZE, "n_jobs": 1, "data_home": folder / "cache"}
    return load_dicom_folder(folder / "scans", labels, utility="finding", **options).data


def median_milliseconds(read: Callable[[Any], Any], items: Iterable[Any]) -> float:
    times = []
    for item in items:
        start = time.perf_counter()
        read(item)
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times))


def speed(folder: Path, count: int, side: int, compressed: bool) -> dict[str, Any]:
    paths = write_scans(folder, count, side, compressed=compressed)
    images = load(folder, count)
    decoding = median_milliseconds(lambda path: read_dicom(path, SIZE), paths)
    cached = median_milliseconds(images.load, range(count))
    return {
        "files": "JPEG Lossless" if compressed else "uncompressed",
        "decoding, ms": decoding,
        "cache, ms": cached,
        "ratio": decoding / cached,
    }


def peak_megabytes(folder: Path, count: int) -> float:
    """Fill the cache and read it all in batches. Run it in a new process."""
    images = load(folder, count)
    for start in range(0, count, BATCH):
        images.load(slice(start, start + BATCH))
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def memory(folder: Path, count: int) -> dict[str, Any]:
    write_scans(folder, count, SIZE)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peak = pool.submit(peak_megabytes, folder, count).result()
    return {"images": count, "as one array, MB": count * SIZE**2 * 4 / 1e6, "peak, MB": peak}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=12, help="how many scans to time")
    parser.add_argument("--side", type=int, default=2000, help="their side in pixels")
    parser.add_argument("--counts", type=int, nargs="+", default=[100, 1600], help="folder sizes")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        # Memory goes first, since a child process starts with its parent's peak.
        sizes = [memory(Path(scratch, f"memory{n}"), n) for n in args.counts]
        times = [speed(Path(scratch, f"{c}"), args.scans, args.side, c) for c in (False, True)]
    print(f"One {args.side} x {args.side} scan at {SIZE} x {SIZE}, median of {args.scans}")
    print(pd.DataFrame(times).round(2).to_string(index=False))
    print("\nFilling the cache and reading it once")
    print(pd.DataFrame(sizes).round().to_string(index=False))


if __name__ == "__main__":
    main()
