"""Write the fixtures of a new format version: ``python -m tests.saved.make``.

Files that exist are never rewritten. Run it first on the oldest supported NumPy, whose pickles
every later one reads, and then with torch installed.
"""

import importlib.util
import pickle
from pathlib import Path

import numpy as np

import privsub
from privsub._persistence.versions import FORMAT_VERSION
from tests.helpers import leaky_table

FOLDER = Path(__file__).parent


def fitted_models(X, y, private):
    utility = {"n_fourier": 40, "random_state": 0}
    models = {
        "none": privsub.NoDesensitizer(),
        "components": privsub.RDCADesensitizer(),
        "features": privsub.RDCADesensitizer(output="features"),
        "utility": privsub.UtilityDesensitizer(**utility),
        "utility_linear": privsub.UtilityDesensitizer(kernel="linear"),
        "certified": privsub.CertifiedDesensitizer(
            privsub.UtilityDesensitizer(**utility), n_cells=4, random_state=0
        ),
    }
    for name, model in models.items():
        yield name, model.fit(X, y, sensitive_features=private)
    limited = privsub.CertifiedDesensitizer(max_leakage=0.9, random_state=0)
    yield "certified_limit", limited.fit(X, y, sensitive_features=private)
    embeddings = privsub.GeneralDesensitizer(output="features", random_state=0)
    yield "general_features", embeddings.fit(X, sensitive_features=private)
    yield "encoder", privsub.TableEncoder().fit(X)
    yield "rdca", privsub.RDCA().fit(X, y)
    yield "stream", privsub.RDCADesensitizer().partial_fit(X, sensitive_features=private)
    yield "shipped", models["components"].transform_only()


def main():
    folder = FOLDER / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)

    def write(name, content):
        if not (folder / name).exists():
            (folder / name).write_bytes(content)

    X, y, private = leaky_table(200, 6)
    private = np.array(list("abc"))[private]
    models = dict(fitted_models(X, y, private))
    if importlib.util.find_spec("torch"):
        net = privsub.DisPNet(max_epochs=2, gamma_hide=0, balance=True, random_state=0)
        models["dispnet"] = net.fit(X, y, sensitive_features=private)
        hiding = privsub.DisPNet(max_epochs=2, random_state=0)
        models["dispnet_hiding"] = hiding.fit(X, y, sensitive_features=private)
        general = privsub.GeneralDesensitizer(n_components=2, random_state=0)
        models["general"] = general.fit(X, sensitive_features=private)
    stream = leaky_table(480, 6)[0]
    person = np.arange(480) % 8
    cells = privsub.GeneralDesensitizer(random_state=0)
    models["general_cells"] = cells.fit(stream, sensitive_features=person, groups=person)
    table = privsub.TableDesensitizer(random_state=0).fit(X, sensitive_features=private)
    repaired = table.transform(X[:20], sensitive_features=private[:20])
    write("table.repair", pickle.dumps((pickle.dumps(table), X[:20], private[:20], repaired)))
    for name, model in models.items():
        saved = pickle.dumps(model)
        write(f"{name}.pickle", pickle.dumps((saved, X[:20], model.transform(X[:20]))))
    report = privsub.audit(models["certified"], X, y, sensitive_features=private, attack="knn")
    write("report.json", report.to_json().encode())


if __name__ == "__main__":
    main()
