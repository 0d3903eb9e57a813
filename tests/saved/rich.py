"""Richer fixtures: every method of every desensitizer, real kinds of table, reports and data sets.

``python -m tests.saved.rich FOLDER`` writes them with whichever privsub it imports, and never
rewrites a file. Run it on the oldest supported NumPy first, and then with torch installed.
"""

import importlib.util
import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import privsub
from privsub import CertifiedDesensitizer, GeneralDesensitizer, RDCADesensitizer, datasets
from tests.datasets.images import write_celeba

METHODS = ("transform", "predict", "predict_proba", "apply", "get_feature_names_out")
# Stands for the folder of images in the pickle of a lazy data set.
PLACE = b"<folder>"


def staff():
    """A frame with dates, gaps and linked columns, its numbers alone, and its labels."""
    rng, n_rows = np.random.RandomState(0), 600
    person = np.arange(n_rows) // 5
    sex = rng.randint(2, size=n_rows // 5)[person]
    X = pd.DataFrame({"height": rng.normal(165 + 9 * sex, 7).round(2), "skill": rng.rand(n_rows)})
    X["pay"], X["bonus"] = (rng.gamma(3 + sex, size).round() for size in (900, 500))
    X["total"] = X["pay"] + X["bonus"]
    numbers = X.to_numpy()[:, :4] / [7, 0.3, 1700, 900]
    X["town"] = [f"town {town}" for town in rng.randint(4, size=n_rows) + 2 * sex]
    X["region"] = X["town"].map(lambda town: "abc"[int(town[-1]) // 2])
    days = rng.randint(400 + 400 * sex)
    X["start"] = pd.Timestamp("2001-01-01") + pd.to_timedelta(days, unit="D")
    X["end"] = X["start"] + pd.to_timedelta(rng.randint(300 + 300 * sex), unit="D")
    X["height"] = X["height"].mask(rng.rand(n_rows) < 0.1)
    return X, numbers, np.where(X["skill"] + X["pay"] / 9000 > 0.9, "yes", "no"), sex, person


FRAME, NUMBERS, Y, SEX, PERSON = staff()


def fitted_models():
    def fit(model, y=Y, private=SEX, **more):
        return model.fit(NUMBERS, y, sensitive_features=private, **more)

    utility, seed = privsub.UtilityDesensitizer, {"random_state": 0}
    both = pd.DataFrame({"sex": SEX, "age": 20 + 9 * NUMBERS[:, 1] + PERSON / 7})
    yield "rdca_two_labels", fit(RDCADesensitizer(), private=both)
    yield "utility_score", fit(utility(n_fourier=40, margin=None, **seed))
    yield "utility_quantity", fit(utility(n_fourier=40, **seed), NUMBERS[:, 2])
    yield "general_embeddings", fit(GeneralDesensitizer(output="features", **seed), None)
    yield "certified_groups", fit(CertifiedDesensitizer(utility(kernel="linear")), groups=PERSON)
    yield "certified_wrapped", fit(CertifiedDesensitizer(LogisticRegression(), n_cells=4, **seed))
    yield "certified_no_y", fit(CertifiedDesensitizer(max_leakage=0.7, n_cells=3, **seed), None)
    limited = CertifiedDesensitizer(LogisticRegression(), max_leakage=0.7, **seed)
    yield "certified_wrapped_limit", fit(limited)
    yield "frame_encoder", privsub.TableEncoder().fit(FRAME)
    yield "frame_repair", privsub.TableDesensitizer(**seed).fit(FRAME, Y, sensitive_features=SEX)
    if importlib.util.find_spec("torch"):
        yield "torch_dispnet", fit(privsub.DisPNet(max_epochs=2, **seed))
        yield "torch_general", fit(GeneralDesensitizer(n_components=2, **seed), None)


def outputs(name, model):
    """What each of its methods gives, as lists."""
    if name == "frame_repair":
        table = model.transform(FRAME, sensitive_features=SEX)[:100]
        dates = dict.fromkeys(("start", "end"), str)
        return {name: column.tolist() for name, column in table.astype(dates).items()}
    rows, found = (FRAME if name.startswith("frame") else NUMBERS)[:20], {}
    for method in (method for method in METHODS if hasattr(model, method)):
        arguments = () if method == "get_feature_names_out" else (rows,)
        found[method] = np.asarray(getattr(model, method)(*arguments)).tolist()
    if hasattr(model, "certificate_"):
        found["bound"] = [model.certificate_.bound]
    return found


def reports():
    settings = {"sensitive_features": SEX, "attack": "linear", "random_state": 0}
    yield "groups", privsub.audit(RDCADesensitizer(), NUMBERS, Y, groups=PERSON, **settings)
    yield "table", privsub.audit(None, FRAME, Y, max_leakage=0.6, **settings)


def main():
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)

    def write(name, content):
        if not (folder / name).exists():
            (folder / name).write_bytes(content)

    for name, model in fitted_models():
        write(f"{name}.model", pickle.dumps((pickle.dumps(model), outputs(name, model))))
    for name, report in reports():
        figures = json.dumps([report.leakage, report.utility, report.allows_release])
        write(f"{name}.report", pickle.dumps((pickle.dumps(report), report.to_json(), figures)))
    with tempfile.TemporaryDirectory() as images:
        write_celeba(Path(images))
        data = datasets.load_celeba(images, cache=False).data
        saved = pickle.dumps(data, protocol=0).replace(os.fsencode(images), PLACE)
        write("celeba.images", pickle.dumps((saved, np.asarray(data[:2]).mean((1, 2)).tolist())))


if __name__ == "__main__":
    main()
