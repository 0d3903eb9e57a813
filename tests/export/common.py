"""Running an exported model as its recipient would, with none of privsub's code."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from tests.helpers import leaky_table

X, Y, PRIVATE = leaky_table(400, 8)
DTYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
    "tensor(string)": object,
}


def run(exported, rows):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    feeds = {}
    for port in session.get_inputs():
        values = rows[[port.name]] if isinstance(rows, pd.DataFrame) else rows
        if isinstance(rows, pd.DataFrame) and rows[port.name].dtype.kind == "M":
            values = (values - pd.Timestamp(0)) / pd.Timedelta(days=1)
        elif isinstance(rows, pd.DataFrame) and port.shape[1] > 1:
            values = np.vstack(rows[port.name])
        if port.type == "tensor(string)":
            values = pd.DataFrame(values).astype(object).fillna("")
        feeds[port.name] = np.asarray(values, dtype=DTYPES[port.type])
    return session.run(None, feeds)[0]


def assert_matches(exported, model, rows, tolerance=2e-5):
    """The same dtype, and the same values up to ``tolerance`` of the largest."""
    expected = model.transform(rows)
    expected = expected.toarray() if hasattr(expected, "toarray") else np.asarray(expected)
    found = run(exported, rows)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def metadata(exported):
    found = {entry.key: entry.value for entry in exported.metadata_props}
    as_json = {"input_columns", "input_fields", "output_columns", "certificate"}
    return {key: json.loads(text) if key in as_json else text for key, text in found.items()}


def people(n_rows=400):
    """A frame with awkward names, gaps and text, in the order of ``Y`` and ``PRIVATE``."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "id": np.arange(n_rows),
            "hours per week": np.where(rng.random(n_rows) < 0.1, np.nan, 40 + 5 * X[:n_rows, 0]),
            "home town": rng.choice(
                ["Zürich", "a b", "", "東京"], n_rows, p=[0.5, 0.3, 0.18, 0.02]
            ),
            "capital-gain": 1e9 + X[:n_rows, 1],
            "capital_gain": X[:n_rows, 2],
            "children": rng.integers(4, size=n_rows),
            "never filled": np.nan,
            "released": np.array(["no", "yes"])[Y[:n_rows]],
        }
    )
    return frame.astype({"home town": object, "released": object})
