"""Time and memory on large inputs, each job in a process of its own.

    python -m benchmarks.scale [--source FOLDER] [JOB ...]

Memory is read from /proc, so this runs on Linux. The stream job writes a temporary file of 4 GB.
"""

import multiprocessing
import re
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import _tasks
from benchmarks._timing import peak_megabytes
from privsub import PrivacyAttackScorer, RDCADesensitizer, UtilityDesensitizer, audit, datasets


@contextmanager
def measured(name):
    """Print the time of a block, and the most anonymous memory that the process held in it."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            peak.append(
                int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1])
            )

    watcher, start = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        yield
    finally:
        done.set()
    print(
        f"{name}: {time.perf_counter() - start:.1f} s, {max(peak) * 1024 / 1e6:,.0f} MB", flush=True
    )


def stream(source):
    shape, rng = (1_000_000, 512), np.random.default_rng(0)
    label = rng.integers(10, size=shape[0])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        with path.open("wb") as file:
            for part in np.split(label, 200):
                (rng.random((len(part), shape[1])) + 100 + part[:, None] / 10).tofile(file)
        X = np.memmap(path, np.float64, "r", shape=shape)
        with measured("X.T @ X of a memory-mapped 4.1 GB"):
            X.T @ X
        with measured("fit on it"):
            whole = RDCADesensitizer(output="features").fit(X, sensitive_features=label)
        with measured("partial_fit on it, 10,000 rows at a time"):
            model = RDCADesensitizer(output="features")
            for start in range(0, len(X), 10_000):
                model.partial_fit(
                    X[start : start + 10_000], sensitive_features=label[start : start + 10_000]
                )
            gap = np.abs(model.transform(X[:100]) - whole.transform(X[:100])).max()
        print(f"largest difference between the two: {gap:.0e}")


def text(source):
    (n_rows, n_words), rng = (100_000, 50_000), np.random.default_rng(0)
    rows, label = np.repeat(np.arange(n_rows), 60), rng.integers(4, size=n_rows)
    topics = rng.integers(200, size=n_rows)[rows] * (rng.random(len(rows)) < 0.3)
    words = ((n_words ** rng.random(len(rows))).astype(int) + 211 * topics + label[rows]) % n_words
    X = TfidfTransformer().fit_transform(sparse.csr_matrix((np.ones(len(rows)), (rows, words))))
    del rows, topics, words
    with measured("TruncatedSVD (ARPACK) of TF-IDF, 100,000 x 50,000, 100 components"):
        TruncatedSVD(100, algorithm="arpack", random_state=0).fit(X)
    with measured("RDCADesensitizer on it"):
        RDCADesensitizer(n_components=100).fit(X, sensitive_features=label)


def scorer(source):
    """Pure noise, on which no attack can drop a view."""
    rng = np.random.default_rng(0)
    X, label = rng.standard_normal((200_000, 512)), rng.integers(10, size=200_000)
    model = RDCADesensitizer().fit(X, sensitive_features=label)
    for attack in ("kernel", "trees", "auto"):
        with measured(f"scoring 200,000 x 512 with attack={attack!r}"):
            PrivacyAttackScorer(attack)(model, X, sensitive_features=label)


def utility(source):
    har = datasets.fetch_har(source)
    with measured("loading HAR again"):
        datasets.fetch_har(source)
    for copies in (1, 4):
        rows = np.tile(np.arange(len(har.data)), copies)
        X, y, label = har.data[rows], har.target[rows], har.sensitive_features[rows]
        with measured(f"UtilityDesensitizer.fit on {len(X):,} rows of HAR"):
            extra = peak_megabytes(
                lambda X=X, y=y, label=label: UtilityDesensitizer().fit(
                    X, y, sensitive_features=label
                )
            )
        print(f"  extra memory: {extra:.0f} MB")


def audit_har(source):
    har = datasets.fetch_har(source)
    with measured("audit of RDCADesensitizer on all of HAR, n_jobs=2 (memory: main process)"):
        report = audit(
            RDCADesensitizer(),
            har.data,
            har.target,
            sensitive_features=har.sensitive_features,
            n_jobs=2,
        )
    print(f"  leakage {report.leakage:.1%}")
    get_reusable_executor().shutdown()  # or this process would wait for its idle workers


JOBS = {"stream": stream, "text": text, "scorer": scorer, "utility": utility, "audit": audit_har}


def main():
    parser = _tasks.parser(__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {list(JOBS)}; all by default")
    options = parser.parse_args()
    for job in options.jobs or JOBS:
        process = multiprocessing.get_context("spawn").Process(
            target=JOBS[job], args=[options.source]
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"The {job} job failed.")


if __name__ == "__main__":
    main()
