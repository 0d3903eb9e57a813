"""Fitted desensitizers as ONNX models."""

from privsub._utils.errors import require

for _module in ("onnx", "onnxruntime", "skl2onnx"):
    require(_module, extra="onnx")

from privsub.export._to_onnx import to_onnx  # noqa: E402

__all__ = ["to_onnx"]
