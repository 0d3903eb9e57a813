"""``privsub export``."""

import argparse

import privsub
from privsub._io.output import check_outputs
from privsub._system.files import atomic_path
from privsub.cli._model import Model


def export(options: argparse.Namespace) -> int:
    """Turn a model into one ONNX file, which runs without Python."""
    check_outputs([options.output], [options.model])
    model = Model(options.model)
    with model.explaining_versions():
        exported = privsub.to_onnx(model.transformer)
    with atomic_path(options.output) as scratch:
        scratch.write_bytes(exported.SerializeToString())
    print(f"Wrote {options.output}.")
    return 0
