"""What an exported file says about itself."""

import json
from dataclasses import asdict

import onnx
import pandas as pd

from privsub._compose.columns import InputColumn
from privsub._compose.steps import Steps
from privsub._state.versions import LIBRARY_VERSION
from privsub.export._inputs import Inputs
from privsub.report._certificate import Certificate


def describe(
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
