"""The five tasks of the table benchmarks, and the options that their commands share."""

import argparse
import os

import numpy as np

from privsub import datasets

TASKS = {
    "har": "HAR: activity / person",
    "pose": "CMU Faces: pose / sunglasses",
    "sunglasses": "CMU Faces: sunglasses / pose",
    "semeion": "Semeion: 0-4 / 5-9",
    "adult": "Adult: income / sex",
}


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument(
        "--source",
        default=os.environ.get("PRIVSUB_TEST_DATA"),
        help="a folder that holds the data sets' archives; by default they are downloaded",
    )
    return result


def load(task, source, seed=0):
    """Features, utility label and private label. Adult is 10,000 standardised rows."""
    if task == "har":
        bunch = datasets.fetch_har(source, subjects=range(1, 20))
    elif task in ("pose", "sunglasses"):
        other = "sunglasses" if task == "pose" else "pose"
        bunch = datasets.fetch_cmu_faces(source, utility=task, private=other)
    else:
        bunch = getattr(datasets, f"fetch_{task}")(source)
    X, y, private = bunch.data, np.asarray(bunch.target), np.asarray(bunch.sensitive_features)
    if task == "adult":
        rows = np.random.default_rng(seed).permutation(len(X))[:10_000]
        X, y, private = X[rows], y[rows], private[rows]
        X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    return X, y, private


def print_table(header, rows):
    """In Markdown, as the docs hold it."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
