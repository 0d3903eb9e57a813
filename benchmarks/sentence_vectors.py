"""Hiding gender in sentence vectors while they keep their neighbours.

    python -m benchmarks.sentence_vectors FOLDER

FOLDER holds ``gap-development.tsv`` and ``gap-test.tsv``, the Wikipedia passages of GAP (Webster
and others, 2018), from github.com/google-research-datasets/gap-coreference. The private label is
the gender of a passage's pronoun. Embedding them needs onnxruntime, huggingface_hub and
tokenizers 1.0; the vectors are kept in FOLDER.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks import _strict, _tasks
from privsub import GeneralDesensitizer, NoDesensitizer, RDCADesensitizer

METHODS = {
    "raw": NoDesensitizer(),
    "rdca": RDCADesensitizer(output="features"),
    "general": GeneralDesensitizer(output="features", random_state=0),
    "strength-2": GeneralDesensitizer(output="features", strength=2, random_state=0),
}
MODEL = "Xenova/all-MiniLM-L6-v2"


def load(folder):
    """4,000 vectors of length 1, and whether each pronoun is feminine."""
    passages = pd.concat(
        pd.read_csv(folder / f"gap-{part}.tsv", sep="\t", quoting=csv.QUOTE_NONE)
        for part in ("development", "test")
    )
    kept = folder / "gap-vectors.npy"
    if not kept.exists():
        np.save(kept, embed(passages.Text))
    return np.load(kept), passages.Pronoun.str.lower().isin(["she", "her", "hers"]).to_numpy()


def embed(texts):
    """The mean over each text's tokens, as the model was trained to be used."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = Truncation(max_length=256)
    tokenizer = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        vectors.append(network.run(None, feed)[0][0].mean(axis=0))
    return normalize(vectors).astype(np.float32)


def neighbour_recall(X, Z):
    """The share of each row's ten nearest by cosine that are still among its ten nearest."""
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    before, after = (search.fit(rows).kneighbors(return_distance=False) for rows in (X, Z))
    return (before[:, :, None] == after[:, None, :]).any(axis=2).mean()


def measure(model, X, private, seed):
    """Recall among the rows that were not in the fit, and leakage under the strict protocol."""
    fit, train, test = _strict.split(private, private, seed)
    Z = model.fit(X[fit], sensitive_features=private[fit]).transform(X)
    new = np.concatenate([train, test])
    leakage = _strict.leakage(Z, X, private, train, test, known=fit, seed=seed)
    return neighbour_recall(X[new], Z[new]), 100 * leakage


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    X, private = load(options.folder)
    rows = []
    for name in options.methods:
        found = [measure(METHODS[name], X, private, seed) for seed in range(options.seeds)]
        mean, spread = np.mean(found, axis=0), np.std(found, axis=0)
        rows.append([name, f"{mean[0]:.3f} ±{spread[0]:.3f}", f"{mean[1]:.1f} ±{spread[1]:.1f}"])
    _tasks.print_table(["release", "neighbour recall", "leakage %"], rows)


if __name__ == "__main__":
    main()
