"""``privsub export``."""

import argparse

import pandas as pd

import privsub
from privsub._system.files import atomic_path
from privsub.cli._model_file import load_model
from privsub.cli._output import check_outputs


def export(options: argparse.Namespace) -> int:
    """Turn a model into one ONNX file, which runs without Python."""
    check_outputs([options.output], [options.model])
    model = load_model(options.model)
    numbers = dict.fromkeys(model.encoding.numbers, 0.0)
    text = {name: known[0] for name, known in model.encoding.categories.items()}
    row = pd.DataFrame([numbers | text])[list(model.transformer.feature_names_in_)]
    exported = privsub.to_onnx(model.transformer, row)
    with atomic_path(options.output) as scratch:
        scratch.write_bytes(exported.SerializeToString())
    print(f"Wrote {options.output}.")
    return 0
