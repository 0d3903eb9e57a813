"""One row's latency in ONNX Runtime beside ``transform``, with each file's size and error."""

import time

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks._tasks import load, parser, print_table
from privsub import (
    CertifiedDesensitizer,
    DisPNet,
    GeneralDesensitizer,
    RDCADesensitizer,
    TableEncoder,
    UtilityDesensitizer,
    datasets,
    to_onnx,
)

N_FITTED = 2000
N_NEW = 2000
N_TIMED = 100


def har_models(source):
    """Each model fitted on HAR, with rows that it has not seen."""
    X, y, private = load("har", source)
    order = np.random.default_rng(0).permutation(len(X))
    train = order[:N_FITTED]
    new = X[order[-N_NEW:]]
    # The length of the training changes neither the size nor the latency.
    for model in (
        RDCADesensitizer(),
        UtilityDesensitizer(random_state=0),
        CertifiedDesensitizer(random_state=0),
        GeneralDesensitizer(n_steps=50, device="cpu", random_state=0),
        DisPNet(max_epochs=3, device="cpu", random_state=0),
    ):
        model.fit(X[train], y[train], sensitive_features=private[train])
        yield f"`{type(model).__name__}`", model, new


def adult_pipeline(source):
    """A frame with text, as the command would fit it."""
    adult = datasets.fetch_adult(source, as_frame=True)
    X = adult.data
    model = make_pipeline(TableEncoder(), UtilityDesensitizer(random_state=0)).fit(
        X[:N_FITTED],
        adult.target[:N_FITTED],
        utilitydesensitizer__sensitive_features=adult.sensitive_features[:N_FITTED],
    )
    return "Adult: `TableEncoder`, `UtilityDesensitizer`", model, X[-N_NEW:]


def feeds_of(rows):
    if not isinstance(rows, pd.DataFrame):
        return {"X": rows}
    numbers = rows.select_dtypes("number")
    text = rows.drop(columns=list(numbers)).astype(object).fillna("")
    feeds = {name: numbers[[name]].to_numpy(float) for name in numbers}
    return feeds | {name: text[[name]].to_numpy(object) for name in text}


def median_microseconds(function, arguments):
    times = []
    for argument in arguments:
        start = time.process_time()
        function(argument)
        times.append(time.process_time() - start)
    return 1e6 * np.median(times)


def measure(name, model, new):
    exported = to_onnx(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    rows = [new[i : i + 1] for i in range(N_TIMED)]
    python = median_microseconds(model.transform, rows)
    runtime = median_microseconds(lambda feeds: session.run(None, feeds), map(feeds_of, rows))
    expected = model.transform(new)
    error = np.abs(session.run(None, feeds_of(new))[0] - expected).max() / np.abs(expected).max()
    return [
        name,
        f"{exported.ByteSize() / 1e6:.2f} MB",
        f"{python:,.0f} µs",
        f"{runtime:,.0f} µs",
        f"{python / runtime:.1f}",
        f"{error:.0e}" if error else "0",
    ]


if __name__ == "__main__":
    source = parser(__doc__).parse_args().source
    with threadpool_limits(1):
        rows = [measure(*case) for case in [*har_models(source), adult_pipeline(source)]]
    print_table(["model", "file", "`transform`", "ONNX Runtime", "times faster", "error"], rows)
