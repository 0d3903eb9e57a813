"""``to_onnx``: convert the released steps, check the file, and describe it in its metadata."""

import json
import warnings
from dataclasses import asdict

import onnx
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from privsub._compose.columns import InputColumn, input_columns
from privsub._compose.rows import check_holds_no_rows
from privsub._compose.steps import Steps, released_steps
from privsub._input.types import Data
from privsub._persistence.versions import LIBRARY_VERSION, public
from privsub.export._agreement import check_agreement, ordinary_row, without_landmark
from privsub.export._borrowed import quiet
from privsub.export._graph import Graph
from privsub.export._inputs import Inputs, first_rows, inputs_of_model, inputs_of_rows
from privsub.export._steps import convert_steps
from privsub.report._certificate import Certificate

# --------------------------------------------------------------------------------------------------
# What an exported file says about itself.


def add_metadata(
    model: onnx.ModelProto, steps: Steps, inputs: Inputs, certificate: Certificate | None
) -> None:
    """Write the column names, the version and any certificate into ``model``."""
    read = {port.name for port in model.graph.input}
    by_name = {column.name: column for column in inputs.columns}
    columns = [one for name, one in by_name.items() if inputs.shape is not None or name in read]
    properties = {
        "privsub_version": LIBRARY_VERSION,
        "steps": steps.describe(),
        "input_columns": json.dumps([column.name for column in columns]),
        "input_fields": json.dumps([_field(column) for column in columns]),
        "output_columns": json.dumps(_output_columns(model, steps)),
    }
    if certificate is not None:
        properties["certificate"] = json.dumps(asdict(certificate))
        properties["certificate_text"] = str(certificate)
    model.producer_name = "privsub"
    model.producer_version = LIBRARY_VERSION
    onnx.helper.set_model_props(model, properties)


def _field(column: InputColumn) -> dict[str, object]:
    """What a form needs to ask for a column. All of it comes from the model, and none from X."""
    field: dict[str, object] = {"kind": column.kind or "number"}
    known = [one for one in column.categories if pd.notna(one) and one != ""]
    if known and column.kind != "boolean":
        choices = pd.Series(known, dtype=object).astype(str if column.kind == "text" else float)
        field["choices"] = choices.drop_duplicates().tolist()
    elif column.kind == "vector":
        field["length"] = len(column.typicals)
    elif column.kind != "text" and column.typical is not None:
        field["typical"] = float(f"{column.typical:.5g}")
    if column.unit:
        field["unit"] = column.unit
    return field


def _output_columns(model: onnx.ModelProto, steps: Steps) -> list[str]:
    numbered = _numbered("released", model.graph.output[0])
    names = None
    for step in steps.transformers:
        try:
            names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):  # This step cannot name its columns; a later one may.
            names = None
    return list(map(str, names)) if names is not None and len(names) == len(numbered) else numbered


def _numbered(stem: str, port: onnx.ValueInfoProto) -> list[str]:
    """Images have no columns."""
    _, *row = port.type.tensor_type.shape.dim
    return [f"{stem}{j}" for j in range(row[0].dim_value)] if len(row) == 1 else []


# --------------------------------------------------------------------------------------------------
# The public call.


@public("privsub")
def to_onnx(model: BaseEstimator, X: Data | None = None) -> onnx.ModelProto:
    """Turn a fitted desensitizer, or a Pipeline up to one, into a self-contained ONNX model.

    The model takes any number of rows. Its one output, ``released``, is what ``transform`` gives,
    or NaN for a row that ``transform`` refuses. That is checked before it is returned, on rows with
    gaps, unknown categories and values of every size. It needs the ``onnx`` extra.

    Parameters
    ----------
    model : estimator
        A Pipeline, or a search over one, is exported up to its released step: the last that is
        or holds a desensitizer, as in :func:`audit`.
    X : array-like or frame, optional
        One row of input or more, none of which is stored. Only images and float32 need it. An array
        gives one input, ``X``. A frame gives an input of shape ``(rows, 1)`` for each column that
        the model reads. Text is ``string``, float32 and images are ``float``, and all else is
        ``double``.

    Returns
    -------
    onnx.ModelProto
        Its metadata describes the columns, and holds privsub's version and any certificate.

    Raises
    ------
    TypeError
        If a step cannot be exported. The message names it.
    ValueError
        If the file would hold training rows, or would differ from ``transform``.

    Examples
    --------
    >>> import onnxruntime
    >>> from sklearn.datasets import load_wine
    >>> from privsub import RDCADesensitizer, to_onnx
    >>> X, grower = load_wine(return_X_y=True)
    >>> exported = to_onnx(RDCADesensitizer().fit(X, sensitive_features=grower))
    >>> session = onnxruntime.InferenceSession(exported.SerializeToString())
    >>> session.run(None, {"X": X})[0].shape
    (178, 11)
    """
    check_is_fitted(model)
    steps = released_steps(model, guess=True)
    _check_can_be_shipped(steps)
    inputs = _read_inputs(model, steps, X)
    graph = Graph()
    table = convert_steps(steps, inputs.declare(graph))
    if table.has_text:
        raise TypeError(
            f"The step {steps.named[-1][0]!r} cannot be exported to ONNX: it releases text beside "
            "its numbers. Encode or drop the text columns."
        )
    if X is None and graph.rounding_steps and (unplaced := without_landmark(inputs)):
        raise ValueError(
            f"skl2onnx computes {graph.rounding_steps[0]} in float32, and the model does not show "
            f"whether that is fine enough for the values of {unplaced[0]!r}. Pass a real row, as "
            "in to_onnx(model, X[:1])."
        )
    exported = graph.finish(table.numbers(), "released")
    add_metadata(exported, steps, inputs, table.certificate)
    check_agreement(exported, steps, inputs)
    return exported


def _check_can_be_shipped(steps: Steps) -> None:
    if not steps.transformers:
        raise TypeError("This Pipeline has no step that transforms, so it releases no features.")
    if steps.needs_label:
        raise TypeError(
            f"{steps.describe()} cannot be exported to ONNX: it needs each row's private label to "
            "transform it. Repair the table where the label is known, or export a desensitizer "
            "that needs none, such as UtilityDesensitizer."
        )
    check_holds_no_rows(*steps.transformers)


def _read_inputs(model: BaseEstimator, steps: Steps, X: Data | None) -> Inputs:
    known = input_columns(model, steps)
    if X is not None:
        rows = first_rows(X)
        inputs = inputs_of_rows(known, rows)
        with warnings.catch_warnings():
            # An array is the way to ask for one input, even of a model that was fitted on a frame.
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            steps.transform(rows)  # so that a wrong X gets the model's own message
        return inputs
    inputs = inputs_of_model(known, hasattr(steps.transformers[0], "feature_names_in_"))
    try:
        with quiet():
            steps.transform(inputs.for_python(ordinary_row(inputs)[None]))
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"The model refuses a made-up row: {str(error).rstrip('.')}. If that is for the row's "
            "shape or values, pass a real one, as in to_onnx(model, X[:1])."
        ) from error
    return inputs
