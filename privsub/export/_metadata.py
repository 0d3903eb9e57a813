"""What an exported file says about itself."""

import json
from dataclasses import asdict

import onnx

from privsub._compose.steps import Steps
from privsub._state.versions import LIBRARY_VERSION
from privsub.export._inputs import Sample
from privsub.report._certificate import Certificate


def describe(
    model: onnx.ModelProto, steps: Steps, sample: Sample, certificate: Certificate | None
) -> None:
    """Write the column names, the version and any certificate into ``model``."""
    properties = {
        "privsub_version": LIBRARY_VERSION,
        "steps": steps.describe(),
        "input_columns": json.dumps(_input_columns(model, steps, sample)),
        "output_columns": json.dumps(_output_columns(model, steps)),
    }
    if certificate is not None:
        properties["certificate"] = json.dumps(asdict(certificate))
        properties["certificate_text"] = str(certificate)
    model.producer_name = "privsub"
    model.producer_version = LIBRARY_VERSION
    onnx.helper.set_model_props(model, properties)


def _input_columns(model: onnx.ModelProto, steps: Steps, sample: Sample) -> list[str]:
    if sample.is_frame or len(sample.feeds) > 1:
        return [port.name for port in model.graph.input]
    names = getattr(steps.transformers[0], "feature_names_in_", None)
    return _numbered("x", model.graph.input[0]) if names is None else list(names)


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
